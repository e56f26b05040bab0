"""From any sensor's frame to the picture that the network sees. Training and tracking share all of it."""

import math

import cv2
import numpy as np
from numpy.typing import DTypeLike

from .boxes import Array, Box, transform

MAX_ASPECT = 2.5  # thinner targets are squeezed to this, so that they fit the template
PADDING = (120, 120, 120)
DARK, BRIGHT = 16, 240  # where the 1st and 99th percentiles land, leaving room for small highlights
CORNERS = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])


def window_around(box: Box, factor: float) -> Box:
    """The region of the frame that is searched for `box`."""
    aspect = box.w / box.h
    squeeze = math.sqrt(aspect / min(max(aspect, 1 / MAX_ASPECT), MAX_ASPECT))
    return Box.around(box.centre, factor * box.size * squeeze, factor * box.size / squeeze)


def window_matrix(window: Box) -> Array:
    """The map from fractions of a crop to frame coordinates."""
    return np.array([[window.w, 0, window.x], [0, window.h, window.y], [0, 0, 1]])


def crop(frame: Array, to_frame: Array, size: int) -> Array:
    """An 8-bit (size, size, 3) picture of the part of an (H, W, 1 or 3) frame that `to_frame` points at.

    Only that part is read, and at most about two samples a crop pixel each way, so the cost does not grow
    with the frame or the target.
    """
    corners = transform(to_frame, CORNERS)
    start = np.clip(np.floor(corners.min(axis=0)) - 1, 0, frame.shape[1::-1]).astype(int)
    stop = np.clip(np.ceil(corners.max(axis=0)) + 1, 0, frame.shape[1::-1]).astype(int)
    if (stop <= start).any():
        return np.full((size, size, 3), PADDING, np.uint8)
    step = np.ceil(np.ptp(corners, axis=0) / (2 * size)).clip(1).astype(int)
    region = stretch(frame[start[1] : stop[1] : step[1], start[0] : stop[0] : step[0]])
    from_region = window_matrix(Box(*(start + 0.5 - step / 2), *step))
    return warp(region, np.linalg.solve(from_region, to_frame), size, PADDING)


def warp(image: Array, to_image: Array, size: int, padding: tuple[int, ...] = (0,)) -> Array:
    """Resample an 8-bit image into a square; `to_image` maps fractions of the square to the image."""
    # OpenCV counts from the middle of the first pixel, and we from its corner.
    to_fractions = window_matrix(Box(0.5 / size, 0.5 / size, 1 / size, 1 / size))
    matrix = window_matrix(Box(-0.5, -0.5, 1, 1)) @ to_image @ to_fractions
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpPerspective(image, matrix, (size, size), flags=flags, borderValue=padding)


def stretch(values: Array) -> Array:
    """Any (H, W, 1 or 3) readings as an 8-bit colour picture, whatever their unit.

    Pixels with no reading (NaN, infinite, or 0 on a scale with no negative side) come out black.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        values = packed(values, np.uint8 if values.dtype == np.uint8 else np.float32)
        low, high = levels(values)
        gain = (BRIGHT - DARK) / (high - low)
        if values.dtype == np.uint8:
            picture = cv2.LUT(values, _quantise((np.arange(256, dtype=np.float32) - low) * gain))
        else:
            picture = _quantise((values - low) * gain)
    return picture if values.shape[2] == 3 else cv2.cvtColor(picture, cv2.COLOR_GRAY2RGB)


def packed(values: Array, dtype: DTypeLike) -> Array:
    """A contiguous copy. NumPy is several times faster at strided colour when it goes one channel at a time."""
    copy = np.empty(values.shape, dtype)
    for channel in range(values.shape[2]):
        copy[..., channel] = values[..., channel]
    return copy


def levels(values: Array) -> tuple[float, float]:
    """The robust darkest and brightest of the readings."""
    sample = values[:: 1 + len(values) // 48, :: 1 + values.shape[1] // 48].astype(np.float32).ravel()
    sample = np.sort(sample[np.isfinite(sample)])
    if not len(sample):
        return 0.0, 1.0
    readings = sample[sample != 0] if sample[-1] > 0 else sample
    tail = len(readings) // 100
    if readings[tail] < readings[-1 - tail]:
        return float(readings[tail]), float(readings[-1 - tail])
    # Nearly flat, like a quiet event frame: the few pixels that differ are the signal.
    finite = values[np.isfinite(values)]
    low, high = float(finite.min()), float(finite.max())
    if low < high:
        return low, high
    return (0.0, high) if high > 0 else (low, low + 1)  # a window without events stays white


def _quantise(scaled: Array) -> Array:
    return np.where(np.isfinite(scaled), scaled + (DARK + 0.5), 0).clip(0, 255).astype(np.uint8)


def template_of(search: Array, size: int) -> Array:
    """The middle of (..., H, W, 3) search crops, so that templates share their scale and brightness."""
    margin = (search.shape[-2] - size) // 2
    return search[..., margin : margin + size, margin : margin + size, :]
