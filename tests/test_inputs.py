"""Frames and boxes as users really have them."""

import weakref

import cv2
import numpy as np
import pytest
import torch
from helpers import boxes_of, follow, overlaps
from PIL import Image

from aptrack import Tracker, fit_alignment
from aptrack.boxes import iou


@pytest.fixture(scope="module")
def clean(loaded, frames, scene):
    return follow(loaded[0].spawn(), frames(7), scene.box(0))


def channels_first(array):
    return np.atleast_3d(array).transpose(2, 0, 1)


def with_alpha(array):
    return np.dstack([*([array] * 3 if array.ndim == 2 else [array]), np.full(array.shape[:2], 255, np.uint8)])


CONTAINERS = {
    "column-major": np.asfortranarray,
    "negative strides": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "every other column": lambda a: a.repeat(2, axis=1)[:, ::2],
    "channel axis": np.atleast_3d,
    "channels first": channels_first,
    "pillow": Image.fromarray,
    "tensor": torch.tensor,
    "tensor, channels first": lambda a: torch.tensor(channels_first(a)),
    "tensor with gradients": lambda a: torch.tensor(a).float().requires_grad_(),
    "bfloat16": lambda a: torch.tensor(a).bfloat16(),
    "float16": lambda a: a.astype(np.float16),
    "int64": lambda a: a.astype(np.int64),
    "big-endian": lambda a: a.astype(">u2"),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_the_container_makes_no_difference(tracker, frames, scene, clean, container):
    assert follow(tracker, [map(CONTAINERS[container], pair) for pair in frames(7)], scene.box(0)) == clean


def test_alpha_and_grey_in_three_channels_make_no_difference(tracker, frames, scene, clean):
    results = follow(tracker, [map(with_alpha, pair) for pair in frames(7)], scene.box(0))
    assert boxes_of(results) == pytest.approx(boxes_of(clean), abs=0.5)


def test_bgr_applies_to_arrays_and_not_to_pillow_images(loaded, frames, scene, clean):
    tracker = Tracker(device="cpu", bgr=True)
    assert follow(tracker, [(rgb[..., ::-1].copy(), x) for rgb, x in frames(7)], scene.box(0)) == clean
    assert follow(tracker, [map(Image.fromarray, pair) for pair in frames(7)], scene.box(0)) == clean


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGBA", "CMYK", "YCbCr", "HSV", "I", "I;16", "F"])
def test_pillow_modes(tracker, frames, scene, mode):
    images = [Image.fromarray(rgb).convert("L" if mode == "I;16" else "RGB").convert(mode) for rgb, _ in frames(4)]
    assert overlaps(follow(tracker, [(image, None) for image in images], scene.box(0)), scene).min() > 0.7


def speckled(values, value, share=0.002):
    return np.where(np.random.default_rng(0).random(values.shape) < share, value, values).astype(values.dtype)


READINGS = {
    "radiometric with stuck pixels": lambda x: speckled(7000 + 8 * x.astype(np.uint16), 65535),
    "degrees": lambda x: x / np.float32(6) - 20,
    "all below zero": lambda x: x / 10 - 60,
    "0 to 1": lambda x: x / 255,
    "millimetres": lambda x: speckled(600 + 10 * x.astype(np.uint16), 0),
    "metres with NaN": lambda x: speckled(0.6 + x / np.float32(100), np.nan),
    "metres with inf": lambda x: speckled(0.6 + x / 100, np.inf),
    "masked": lambda x: np.ma.masked_equal(speckled(x.astype(np.int32), -9999, 0.02), -9999),
    "half the size": lambda x: cv2.resize(x, (320, 240), interpolation=cv2.INTER_AREA),
}


@pytest.mark.parametrize("readings", READINGS)
def test_x_in_any_unit_carries_the_track_through_darkness(tracker, frames, scene, readings):
    def overlap(convert):
        pairs = [(np.zeros_like(rgb), convert(x)) for rgb, x in frames(12)]
        return overlaps(follow(tracker, pairs, scene.box(0)), scene).mean()

    assert overlap(READINGS[readings]) > overlap(lambda x: x) - 0.03 > 0.7


def test_a_reused_buffer_gives_the_same_results_and_is_not_kept(tracker, frames, scene, clean):
    buffers = [np.empty_like(frame) for frame in frames(1)[0]]

    def camera():
        for pair in frames(7):
            buffers[0][:], buffers[1][:] = pair
            yield buffers
            assert all(map(np.array_equal, buffers, pair))

    assert follow(tracker, camera(), scene.box(0)) == clean
    references = list(map(weakref.ref, buffers))
    buffers.clear()
    assert [reference() for reference in references] == [None, None]


def test_another_field_of_view_needs_an_alignment(tracker, frames, scene):
    corners = np.array([(0, 0), (400, 0), (400, 400), (0, 400)])
    alignment = fit_alignment(corners, [(30, 20), (560, 50), (540, 470), (10, 440)])
    warped = [cv2.warpPerspective(x, np.linalg.inv(alignment), (400, 400)) for _, x in frames(10)]
    pairs = [(np.zeros((480, 640, 3), np.uint8), x) for x in warped]
    with pytest.raises(ValueError, match="640x480 and x is 400x400.*alignment="):
        tracker.init(*pairs[0], scene.box(0))
    aligned = Tracker(device="cpu", alignment=alignment)
    assert overlaps(follow(aligned, pairs, scene.box(0)), scene).min() > 0.7
    assert overlaps(follow(aligned, [(None, x) for x in warped], scene.box(0)), scene).min() > 0.7


@pytest.mark.parametrize(
    "box",
    [(70, 200, 500, 10), (300, 5, 10, 460), (300, 200, 2, 2), (0, 0, 640, 480), (-30, -20, 90, 80), (630, 470, 50, 50)],
)
def test_extreme_boxes_stay_on_a_still_scene(tracker, box):
    noise = np.random.default_rng(0).integers(60, 110, (48, 64, 3), np.uint8)
    picture, (x, y, w, h) = cv2.resize(noise, (640, 480), interpolation=cv2.INTER_CUBIC), box
    picture[max(y, 0) : y + h, max(x, 0) : x + w, 0] += 130
    inside = max(x, 0), max(y, 0), min(x + w, 640) - max(x, 0), min(y + h, 480) - max(y, 0)
    for result in follow(tracker, [(picture, None)] * 12, box):
        assert iou(result.box, inside) > 0.3
        assert min(result.box) >= 0 and result.xyxy[2] <= 640.001 and result.xyxy[3] <= 480.001


def test_8k_is_within_the_limit(tracker):
    frame = np.broadcast_to(np.arange(7680, dtype=np.uint16), (4320, 7680))
    [result] = follow(tracker, [(None, frame)] * 2, (1000, 1000, 3000, 2000))
    assert result.box.w > 1000


GOOD = np.zeros((480, 640), np.uint8)


@pytest.mark.parametrize(
    ("rgb", "x", "error", "message"),
    [
        (None, None, ValueError, "both None"),
        ("frame.png", None, TypeError, "rgb is a str"),
        (GOOD, [[1, 2]], TypeError, "x is a list"),
        (np.zeros((0, 0, 3)), None, ValueError, "rgb is 0x0"),
        (np.zeros(640), None, ValueError, r"rgb has shape \(640,\)"),
        (GOOD, np.zeros((480, 640, 2)), ValueError, r"x has shape \(480, 640, 2\)"),
        (np.zeros((2, 480, 640, 3)), None, ValueError, "one frame as HxW"),
        (GOOD, GOOD.astype(complex), TypeError, "x has dtype complex"),
        (GOOD, np.zeros((5000, 4)), ValueError, "x is 4x5000"),
        (GOOD, np.zeros(9, [("t", int), ("x", int)]), TypeError, "events_to_frame"),
        (np.broadcast_to(0, (10**5, 10**5)), None, ValueError, "to 16384"),
    ],
)
def test_a_bad_frame_is_refused_and_nothing_is_lost(tracker, frames, scene, clean, rgb, x, error, message):
    follow(tracker, frames(2), scene.box(0))
    with pytest.raises(error, match=message):
        tracker.track(rgb, x)
    with pytest.raises(error, match=message):
        tracker.init(rgb, x, (1, 1, 20, 20))
    assert tracker.track(*frames(3)[2]) == clean[1]


@pytest.mark.parametrize(
    "box",
    [
        (np.nan, 0, 9, 9),
        (0, 0, np.inf, 9),
        (5, 5, 0, 9),
        (50, 50, -9, 9),
        (640, 0, 9, 9),
        (-20, 0, 20, 9),
        (1, 2, 3),
        (0.2, 0.2, 0.1, 0.3),
        [(1, 2), (30, 40)],
        "1,2,3,4",
        None,
    ],
)
def test_a_bad_box_is_refused_and_nothing_is_lost(tracker, frames, scene, clean, box):
    tracker.init(*frames(1)[0], scene.box(0))
    with pytest.raises((ValueError, TypeError), match="^box "):
        tracker.init(*frames(1)[0], box)
    assert tracker.track(*frames(2)[1]) == clean[0]


def test_track_needs_init_and_a_steady_size(tracker, frames, scene, clean):
    rgb, x = frames(2)[1]
    with pytest.raises(ValueError, match="before init"):
        tracker.track(rgb, x)
    tracker.init(*frames(1)[0], torch.tensor(scene.box(0), dtype=torch.float64))
    with pytest.raises(ValueError, match="x is 320x240 but was 640x480"):
        tracker.track(rgb, x[::2, ::2])
    assert tracker.track(rgb, x) == clean[0]


@pytest.mark.parametrize(
    "option",
    [
        {"update_interval": -1},
        {"update_threshold": 65},
        {"threads": 0},
        {"backend": "tensorrt"},
        {"device": "gpu"},
        {"device": "cuda:99"},
        {"alignment": np.zeros((3, 3))},
    ],
)
def test_a_bad_option_is_named(option):
    with pytest.raises(ValueError, match=f"^{next(iter(option))} is "):
        Tracker(**option)
