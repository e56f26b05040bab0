import numpy as np
import pytest

from aptrack import events_to_frame, slice_events

WHITE, ON, OFF = (255, 255, 255), (220, 30, 30), (30, 30, 200)
TONIC = [("x", "<i2"), ("y", "<i2"), ("t", "<i8"), ("p", "?")]
METAVISION = {"names": list("xypt"), "formats": ["<u2", "<u2", "<i2", "<i8"], "offsets": [0, 2, 4, 8], "itemsize": 16}


def random_events(seed, count=400, width=20, height=10):
    return np.random.default_rng(seed).integers(0, [1000, width, height, 2], (count, 4))


def structured(events, dtype):
    array = np.zeros(len(events), dtype)
    for name, column in zip("txyp", events.T, strict=True):
        array[name] = column
    return array


FORMS = {
    "integers": lambda e: e,
    "floats": lambda e: e.astype(float),
    "signed polarity": lambda e: e * [1, 1, 1, 2] - [0, 0, 0, 1],
    "columns": lambda e: tuple(e.T),
    "rows": lambda e: e.tolist(),
    "tonic": lambda e: structured(e, TONIC),
    "metavision": lambda e: structured(e, METAVISION),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("count", "width", "height"), [(0, 20, 10), (4, 20, 10), (400, 20, 10), (400, 1280, 720)])
def test_events_are_drawn_as_visevent_does(form, count, width, height):
    events, expected = random_events(count, count, width, height), np.full((height, width, 3), WHITE, np.uint8)
    for polarity, colour in ((1, ON), (0, OFF)):
        for _, x, y, _ in events[events[:, 3] == polarity]:
            expected[y, x] = colour
    assert np.array_equal(events_to_frame(FORMS[form](events), width, height), expected)


@pytest.mark.parametrize("form", FORMS)
def test_each_window_holds_the_events_since_the_frame_before(form):
    events, times = random_events(1), [200, 300, 300, 650, 5000]
    windows = list(slice_events(FORMS[form](events), times))
    for window, start, stop in zip(windows, [100, *times], times, strict=False):
        expected = events[(events[:, 0] > start) & (events[:, 0] <= stop)]
        assert len(window) == len(expected)
        assert np.array_equal(events_to_frame(window, 20, 10), events_to_frame(expected, 20, 10))
    assert len(windows) == len(times)


@pytest.mark.parametrize(
    ("events", "message"),
    [
        ([[0, 20, 0, 1]], "x from 20"),
        ([[0, 0, -1, 1]], "y from -1"),
        ([[0, np.nan, 0, 1]], "x from nan"),
        ([[3, 4, 1, 90210]], "order t, x, y, p"),
        (np.zeros((5, 3)), "shape"),
        (np.zeros(3, [("a", int)]), "fields"),
        (([1], [1], [1], [1, 1]), "columns of shapes"),
    ],
)
def test_odd_events_are_refused(events, message):
    with pytest.raises(ValueError, match=message):
        events_to_frame(events, 20, 10)


def test_frame_times_must_rise_and_share_the_events_unit():
    with pytest.raises(ValueError, match="rising"):
        slice_events(random_events(0), [5, 3])
    with pytest.raises(ValueError, match="same unit"):
        slice_events(random_events(0) * [1000, 1, 1, 1] + [40, 0, 0, 0], [0.1, 0.2, 0.3])


def test_real_events(footage):
    folder = footage / "events" / "slider_depth"
    events, times = np.loadtxt(folder / "events.txt"), np.loadtxt(folder / "frame_times.txt")
    windows = list(slice_events(events, times))
    assert sum(map(len, windows)) == (events[:, 0] <= times[-1]).sum()
    picture = events_to_frame(windows[1], 240, 180)
    assert (picture != WHITE).any(axis=2).sum() == len(np.unique(windows[1][:, 1:3], axis=0)) > 1000
