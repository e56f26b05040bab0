"""The default weights, through the public interface."""

import dataclasses
import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import boxes_of, follow, overlaps

from aptrack import Tracker, track_many
from aptrack.boxes import iou
from aptrack.datasets import read_dataset

OTHER = (500, 35, 70, 50)  # the scene's second rover


@pytest.mark.parametrize("sensors", [(0, 1), (0,), (1,)], ids=["both", "rgb", "x"])
def test_the_default_weights_track(tracker, frames, scene, sensors):
    pairs = [[frame if sensor in sensors else None for sensor, frame in enumerate(pair)] for pair in frames(31)]
    results = follow(tracker, pairs, scene.box(0))
    assert overlaps(results, scene).mean() > 0.75
    assert all(0.5 < result.score <= 1 and result.lost is False for result in results)
    assert tracker.template_updates >= 5


def test_it_follows_a_person_through_real_smoke(tracker, footage):
    [clip] = read_dataset(footage / "val" / "thermal_m3svd_smoke", "clips")
    results = follow(tracker, clip.read(range(len(clip))), clip.boxes[0])
    assert (iou(boxes_of(results), clip.boxes[1:])[:, None] > np.linspace(0, 1, 21)).mean() >= 0.7


def test_a_result_is_frozen_and_plain(tracker, frames, scene):
    [result] = follow(tracker, frames(2), scene.box(0))
    x, y, w, h = result.box
    assert result.xyxy == (x, y, x + w, y + h)
    assert {type(value) for value in (*result.box, result.score)} == {float}
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.score = 1


@pytest.mark.parametrize(
    ("options", "updates"),
    [({}, 2), ({"update_interval": 2}, 5), ({"update_interval": 0}, 0), ({"update_threshold": 1}, 0)],
)
def test_only_the_dynamic_template_is_replaced_and_only_on_schedule(loaded, frames, scene, options, updates):
    tracker = Tracker(device="cpu", **options)
    tracker.init(*frames(1)[0], scene.box(0))
    stream = tracker._target.streams.each[0]
    initial, dynamic = stream.initial.copy(), stream.dynamic.copy()
    for pair in frames(11)[1:]:
        tracker.track(*pair)
    assert tracker.template_updates == updates
    assert np.array_equal(stream.initial, initial)
    assert np.array_equal(stream.dynamic, dynamic) == (updates == 0)


def test_init_starts_afresh(tracker, frames, scene):
    first = follow(tracker, frames(7), scene.box(0))
    follow(tracker, [(rgb[:200, :300], None) for rgb, _ in frames(4)], (10, 10, 50, 50))
    assert follow(tracker, frames(7), scene.box(0)) == first


@pytest.mark.parametrize("backend", ["onnxruntime", "torch"])
def test_many_targets_and_cameras_get_the_boxes_of_separate_runs(loaded, frames, scene, backend):
    first = Tracker(device="cpu", backend=backend)
    cameras = [frames(8), frames(8), [(rgb[:, :400], None) for rgb, _ in frames(8)]]
    boxes = [scene.box(0), OTHER, scene.box(0)]
    separate = [boxes_of(follow(first, camera, box)) for camera, box in zip(cameras, boxes, strict=True)]
    trackers = [first.spawn() for _ in boxes]
    for tracker, camera, box in zip(trackers, cameras, boxes, strict=True):
        tracker.init(*camera[0], box)
    together = [track_many(trackers, *zip(*(c[index] for c in cameras), strict=True)) for index in range(1, 8)]
    assert np.array([boxes_of(results) for results in together]).swapaxes(0, 1) == pytest.approx(
        np.array(separate), abs=0.01
    )


@pytest.mark.parametrize("which", [0, 1], ids=["onnxruntime", "torch"])
def test_trackers_that_share_a_model_run_in_threads(loaded, frames, scene, which):
    pairs, boxes = frames(7), [scene.box(0), OTHER, (300, 300, 60, 60)]

    def run(box):
        return follow(loaded[which].spawn(), pairs, box)

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(run, boxes)) == list(map(run, boxes))


def test_one_bad_camera_advances_no_tracker(tracker, frames, scene):
    expected, other = follow(tracker, frames(2), scene.box(0)), tracker.spawn()
    for each in (tracker, other):
        each.init(*frames(1)[0], scene.box(0))
    rgb, x = frames(2)[1]
    for trackers, given, message in (
        ([tracker, other], [rgb, rgb[:100]], "keep their size"),
        ([tracker, other], [rgb], "one each"),
        ([tracker, tracker], rgb, "twice"),
    ):
        with pytest.raises(ValueError, match=message):
            track_many(trackers, given, x)
    assert [tracker.track(rgb, x)] == expected


def test_memory_stays_flat(tracker, frames, scene):
    pairs = [(rgb, None) for rgb, _ in frames(6) + frames(6)[::-1]] + [(frames(1)[0][0][::-1], None)] * 3
    follow(tracker, pairs, scene.box(0))
    tracemalloc.start()
    held = []
    for _ in range(4):
        for pair in pairs:
            tracker.track(*pair)
        gc.collect()
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] - held[1] < 50_000
