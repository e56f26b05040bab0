"""Seeded property tests for boxes, crops and alignment."""

import numpy as np
import pytest

from aptrack import Box, fit_alignment
from aptrack.boxes import iou, transform
from aptrack.crops import BRIGHT, DARK, MAX_ASPECT, PADDING, crop, stretch, window_around, window_matrix


@pytest.fixture(params=range(25))
def rng(request):
    return np.random.default_rng(request.param)


def any_box(rng):
    return Box(*rng.uniform(-300, 700, 2), *np.exp(rng.uniform(0, 6.5, 2)))


def test_iou_counts_shared_pixels(rng):
    boxes = np.hstack([rng.integers(0, 12, (2, 2)), rng.integers(1, 20, (2, 2))])
    masks = np.zeros((2, 32, 32), bool)
    for mask, (x, y, w, h) in zip(masks, boxes, strict=True):
        mask[y : y + h, x : x + w] = True
    assert iou(*boxes) == iou(*boxes[::-1]) == pytest.approx(masks.all(0).sum() / masks.any(0).sum())
    assert iou(boxes[0], [np.nan] * 4) == iou([0] * 4, [0] * 4) == 0


def test_a_clipped_box_is_inside_and_stays_so(rng):
    box = any_box(rng).clipped(640, 480, 8)
    assert min(box.x, box.y) >= 0 and min(box.w, box.h) >= 8
    assert box.xyxy[2] <= 640 + 1e-9 and box.xyxy[3] <= 480 + 1e-9
    assert box.clipped(640, 480, 8) == pytest.approx(box)


def test_every_box_takes_the_same_share_of_its_window_and_fits_the_template(rng):
    box = any_box(rng)
    window = window_around(box, 3.5)
    across, down = box.w / window.w, box.h / window.h
    assert window.centre == pytest.approx(box.centre)
    assert across * down == pytest.approx(3.5**-2)
    assert max(across / down, down / across) <= MAX_ASPECT + 1e-9


def test_a_crop_shows_a_thing_where_it_is(rng):
    side = int(rng.choice([100, 500, 3000]))
    x, y, w, h = (rng.uniform([0.3, 0.3, 0.1, 0.1], [0.5, 0.5, 0.2, 0.2]) * side).astype(int)
    frame = np.full((side, side, 1), 10, np.uint8)
    frame[y : y + h, x : x + w] = 200
    window = Box(*rng.uniform(0.1, 0.25, 2) * side, *rng.uniform(0.6, 0.7, 2) * side)
    mass = crop(frame, window_matrix(window), 154)[..., 0] - float(DARK)
    found = [np.average(np.arange(154) + 0.5, weights=mass.sum(axis)) for axis in (0, 1)]
    assert found == pytest.approx((Box(x, y, w, h).centre - window[:2]) / window[2:] * 154, abs=0.4)


def test_any_window_gives_a_picture_padded_outside_the_frame(rng):
    window = any_box(rng)
    picture = crop(rng.random((480, 640, 3), np.float32), window_matrix(window), 56)
    assert picture.shape == (56, 56, 3) and picture.dtype == np.uint8
    outside = window.x + (np.arange(56) + 0.5) / 56 * window.w < -2 - window.w / 56
    assert (picture[:, outside] == PADDING).all()


def test_the_picture_does_not_depend_on_the_unit(rng):
    values = rng.integers(1, 256, (60, 70, 1)).astype(np.uint8)
    converted = values * 10 ** rng.uniform(-3, 3) + rng.uniform(-50, 50)
    assert np.abs(stretch(values).astype(int) - stretch(converted)).max() <= 1


@pytest.mark.parametrize("hole", [0, np.nan, np.inf, -np.inf])
def test_holes_are_black_and_have_no_say_in_the_levels(hole):
    depth = np.tile(np.linspace(1, 2, 40), (40, 1))[..., None]
    depth[:25] = hole
    picture = stretch(depth)
    assert not picture[:25].any()
    assert (picture[25:].min(), picture[25:].max()) == (DARK, BRIGHT)


def test_zero_degrees_is_a_reading():
    assert stretch(np.tile([-10.0, 0, 10], (9, 3))[..., None])[0, :3, 0].tolist() == [DARK, 128, BRIGHT]


def test_a_fitted_alignment_maps_other_points_too(rng):
    true = np.diag([2.0, 1.8, 1]) + rng.normal(0, [[0.1, 0.1, 30], [0.1, 0.1, 30], [1e-4, 1e-4, 0]])
    picked, others = rng.uniform(0, 300, (2, 8, 2))
    fitted = fit_alignment(picked, transform(true, picked))
    assert transform(fitted, others) == pytest.approx(transform(true, others), abs=0.01)


@pytest.mark.parametrize(
    ("points", "message"),
    [
        ([(0, 0), (1, 5), (9, 2)], "four or more"),
        ([(0, 0), (1, 1), (2, 2), (3, 3)], "one line"),
        ([(0, 0), (0, 9), (9, 0), (np.nan, 9)], "not finite"),
        ([(0, 0), (0, 9), (9, 0), (9, 9), (4, 5)], "pass pairs"),
    ],
)
def test_points_that_fix_no_alignment_are_refused(points, message):
    with pytest.raises(ValueError, match=message):
        fit_alignment(points, [(0, 0), (0, 5), (5, 0), (5, 5)])


@pytest.mark.parametrize("events", [0, 1, 200])
def test_an_event_frame_stays_white_however_quiet(events):
    frame = np.full((60, 60, 3), 255, np.uint8)
    frame.reshape(-1, 3)[:events] = 220, 30, 30
    assert (stretch(frame)[-1] == BRIGHT).all()
