"""Failing sensors, hidden targets, and finding them again."""

import numpy as np
import pytest
from helpers import boxes_of, follow, overlaps

from aptrack import Tracker
from aptrack.boxes import iou

rng = np.random.default_rng(0)
FAILURES = {
    "black": lambda frame, last: np.zeros_like(frame),
    "dark noise": lambda frame, last: rng.integers(0, 6, frame.shape, np.uint8),
    "saturated": lambda frame, last: np.full_like(frame, 255),
    "no readings": lambda frame, last: np.full(frame.shape, np.nan, np.float32),
    "frozen": lambda frame, last: last,
    "None": lambda frame, last: None,
}


@pytest.mark.parametrize("sensor", [0, 1], ids=["rgb", "x"])
@pytest.mark.parametrize("failure", FAILURES)
def test_a_failed_sensor_neither_loses_the_target_nor_spoils_its_template(tracker, frames, scene, failure, sensor):
    pairs = [list(pair) for pair in frames(32)]
    for pair in pairs[7:27]:
        pair[sensor] = FAILURES[failure](pair[sensor], pairs[6][sensor])
    for pair in pairs[27:]:  # the failed sensor comes back, alone
        pair[1 - sensor] = None
    results = follow(tracker, pairs[:11], scene.box(0))
    template = tracker._target.streams.each[sensor].dynamic
    results += [tracker.track(*pair) for pair in pairs[11:27]]
    assert tracker._target.streams.each[sensor].dynamic is template
    results += [tracker.track(*pair) for pair in pairs[27:]]
    assert not any(result.lost for result in results)
    assert overlaps(results, scene)[-12:].min() > 0.65


def test_a_sensor_that_was_missing_at_init_joins_in(tracker, frames, scene):
    pairs = [(None if index > 5 else rgb, None if index < 3 else x) for index, (rgb, x) in enumerate(frames(14))]
    assert overlaps(follow(tracker, pairs, scene.box(0)), scene).min() > 0.7


def test_a_still_scene_is_not_mistaken_for_a_frozen_sensor(tracker, frames, scene):
    pairs = [(rng.integers(0, 6, (480, 640, 3), np.uint8), frames(1)[0][1]) for _ in range(12)]
    results = follow(tracker, pairs, scene.box(0))
    assert not any(result.lost for result in results)
    assert iou(results[-1].box, scene.box(0)) > 0.7


def hidden(pair, box):
    """The target painted over with the ground below it."""
    x, y, w, h = np.add(box, (-4, -4, 9, 9)).astype(int)
    pair = [frame.copy() for frame in pair]
    for frame in pair:
        frame[y : y + h, x : x + w] = frame[-h:, x : x + w]
    return pair


@pytest.mark.parametrize("gone", ["black", "noise", "hidden"])
def test_while_lost_the_box_and_template_stay_put(tracker, frames, scene, gone):
    seen = follow(tracker, frames(7), scene.box(0))[-1]
    updates, last = tracker.template_updates, frames(7)[-1]
    blank = {
        "black": lambda: [np.zeros_like(frame) for frame in last],
        "noise": lambda: [rng.integers(0, 6, frame.shape, np.uint8) for frame in last],
        "hidden": lambda: hidden(last, scene.box(6)),
    }[gone]
    results = [tracker.track(*blank()) for _ in range(100 if gone == "black" else 20)]
    assert all(result.lost and result.score < 0.4 and result.box == seen.box for result in results)
    assert tracker.template_updates == updates
    back = tracker.track(*last)
    assert not back.lost and iou(back.box, scene.box(6)) > 0.7


def test_dark_noise_shows_nothing_but_a_dim_picture_does(tracker, frames, scene):
    def dimmed(gain):
        return [((gain * rgb + rng.integers(0, 6, rgb.shape)).astype(np.uint8), None) for rgb, _ in frames(8)]

    assert overlaps(follow(tracker, dimmed(0.04), scene.box(0)), scene).min() > 0.6
    assert all(result.lost and result.score == 0 for result in (tracker.track(*pair) for pair in dimmed(0)))


@pytest.mark.parametrize("redetect", [True, False])
def test_a_target_that_returns_elsewhere_is_found(loaded, frames, scene, redetect):
    tracker = Tracker(device="cpu", redetect=redetect)
    follow(tracker, frames(7), scene.box(0))
    moved = [np.roll(frame, (100, 320), (0, 1)) for frame in frames(7)[-1]]
    searches, search = [], tracker._backend.search
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tracker._backend, "search", lambda queries: searches.append(len(queries)) or search(queries))
        results = [tracker.track(*moved) for _ in range(20)]
    assert (iou(results[-1].box, np.add(scene.box(6), (320, 100, 0, 0))) > 0.6) == redetect
    assert max(searches) == 1 + redetect


@pytest.mark.parametrize("distance", [180, 320])
def test_a_twin_is_ignored_during_a_short_occlusion(tracker, frames, scene, distance):
    x, y, w, h = np.add(scene.box(0), (-4, -4, 9, 9)).astype(int)
    twins = [frame.copy() for frame in frames(1)[0]]
    for frame in twins:
        frame[y : y + h, x + distance : x + distance + w] = frame[y : y + h, x : x + w]
    results = follow(tracker, [twins] * 6 + [hidden(twins, scene.box(0))] * 25 + [twins] * 2, scene.box(0))
    assert all(result.lost for result in results[5:30]) and not results[-1].lost
    assert iou(boxes_of(results), scene.box(0)).min() > 0.7
