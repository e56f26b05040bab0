"""Raw events to the frames that the tracker takes as X."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from .boxes import MAX_FRAME_SIDE, Array

COLOURS = np.array([(255, 255, 255), (220, 30, 30), (30, 30, 200)], np.uint8)  # none, ON, OFF
FORMS = (
    "an (N, 4) array with columns t, x, y, p, a tuple of those four columns, or a structured array with those fields"
)


def events_to_frame(events: ArrayLike, width: int, height: int) -> Array:
    """Draw events as VisEvent does: ON red and OFF blue on white, OFF winning where a pixel has both.

    Args:
        events: an (N, 4) array with columns t, x, y, p; a tuple of those four columns; or a structured array
            with those fields, as tonic and Metavision give. Polarity is 0/1 or -1/1. It may be empty.
        width: the sensor's width in pixels.
        height: the sensor's height in pixels.

    Returns:
        An 8-bit (height, width, 3) RGB picture.
    """
    for name, side in (("width", width), ("height", height)):
        if not isinstance(side, int | np.integer) or not 0 < side <= MAX_FRAME_SIDE:
            raise ValueError(f"{name} is {side!r}; pass a whole number of pixels, 1 to {MAX_FRAME_SIDE}")
    _, x, y, polarity = _columns(_as_events(events))
    states = np.zeros(int(height) * int(width), np.int8)
    if len(x):
        x, y, polarity = (np.ascontiguousarray(column) for column in (x, y, polarity))
        for name, column, least, limit in (("x", x, 0, width), ("y", y, 0, height), ("p", polarity, -1, 2)):
            if not least <= float(column.min()) <= float(column.max()) < limit:
                raise ValueError(
                    f"events have {name} from {column.min()} to {column.max()}; expected {least} to {limit - 1} "
                    f"for a {width}x{height} sensor and columns in the order t, x, y, p"
                )
        pixels = y.astype(np.intp) * int(width) + x.astype(np.intp)
        states[pixels] = 1
        states[pixels.compress(polarity <= 0)] = -1
    return render_polarity(states.reshape(height, width))


def slice_events(events: ArrayLike, frame_times: ArrayLike) -> Iterator[Array]:
    """For each frame time, the events since the time before it (that one excluded).

    The first frame's window is as long as the second's. Both arguments must use the same clock and unit.
    """
    array, times = _as_events(events), np.asarray(frame_times)
    if times.ndim != 1 or times.dtype.kind not in "uif" or not (times[1:] >= times[:-1]).all() or np.isnan(times).any():
        raise ValueError(f"frame_times is {frame_times!r:.80}; pass a list of times in rising order")
    stamps = _columns(array)[0]
    if not (stamps[1:] >= stamps[:-1]).all():
        array = array[np.argsort(stamps, kind="stable")]
        stamps = _columns(array)[0]
    if not len(times):
        return iter(())
    opening = float(times[0]) - float(times[1] - times[0]) if len(times) > 1 else -np.inf
    edges = np.concatenate([np.searchsorted(stamps, bound, side="right") for bound in ([opening], times)])
    if len(stamps) > 1 and len(times) > 1:
        span, frame_span = float(stamps[-1] - stamps[0]), float(times[-1] - times[0])
        if edges[0] == edges[-1] and not 0.01 * frame_span < span < 100 * frame_span + 1e-9:
            raise ValueError(
                f"events run from {stamps[0]} to {stamps[-1]} and frame_times from {times[0]} to {times[-1]}; "
                "give both in the same unit"
            )
    return (array[start:stop] for start, stop in zip(edges, edges[1:], strict=False))


def render_polarity(polarity: Array) -> Array:
    """An RGB picture of an (H, W) map of 1 (ON), -1 (OFF) and 0."""
    return COLOURS.take(polarity, axis=0)


def _as_events(events: ArrayLike) -> Array:
    if isinstance(events, tuple) and len(events) == 4:
        columns = [np.asarray(column) for column in events]
        if any(column.ndim != 1 or len(column) != columns[0].size for column in columns):
            raise ValueError(f"events has columns of shapes {[column.shape for column in columns]}; pass {FORMS}")
        return np.asarray(
            np.rec.fromarrays(columns, [(name, column.dtype) for name, column in zip("txyp", columns, strict=True)])
        )
    array = np.asarray(events)
    if array.dtype.names:
        if not set("txyp") <= set(array.dtype.names):
            raise ValueError(f"events has fields {array.dtype.names}; pass {FORMS}")
        return array.reshape(-1)
    if array.dtype.kind not in "uif":
        raise TypeError(f"events is a {type(events).__name__} of {array.dtype}; pass {FORMS}")
    if array.size and (array.ndim != 2 or array.shape[1] != 4):
        raise ValueError(f"events has shape {array.shape}; pass {FORMS}")
    return array.reshape(-1, 4)


def _columns(events: Array) -> list[Array]:
    return [events[name] for name in "txyp"] if events.dtype.names else list(events.T)
