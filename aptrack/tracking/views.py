"""One sensor's frame, addressed in box coordinates."""

import math
from typing import NamedTuple

import numpy as np

from ..boxes import Array, Box, transform
from ..crops import CORNERS, crop, window_matrix

NEAR_BLACK = 24  # of 255

Region = tuple[slice, slice]


class View(NamedTuple):
    """Lives for one call: the frame is the caller's."""

    frame: Array
    to_sensor: Array

    def crop(self, window: Box, size: int) -> Array:
        return crop(self.frame, self.to_sensor @ window_matrix(window), size)

    def locate(self, box: Box) -> Box:
        """A box in this sensor's pixels."""
        return Box.bounding(transform(self.to_sensor @ window_matrix(box), CORNERS))

    def sparse(self, box: Box) -> Region:
        """Indexes about 32 by 32 pixels of a box."""
        left, top, right, bottom = self.locate(box).clipped(self.frame.shape[1], self.frame.shape[0], 1).xyxy
        rows, columns = ((int(a), math.ceil(b), 1 + int(b - a) // 32) for a, b in ((top, bottom), (left, right)))
        return slice(*rows), slice(*columns)

    def is_blank(self, near: Region) -> bool:
        """Whether the frame is one value throughout (dark, saturated or without readings), or only dark noise."""
        coarse = 1 + max(self.frame.shape) // 256
        first, parts = np.nan_to_num(self.frame[0, 0]), (self.frame[near], self.frame[::coarse, ::coarse])
        return all((np.nan_to_num(part) == first).all() for part in parts) or all(map(_is_dark_noise, parts))


def _is_dark_noise(pixels: Array) -> bool:
    """Stretched, such noise passes for smoke or fine texture. In a dim picture, neighbours would be alike."""
    if pixels.dtype != np.uint8 or pixels.max() > NEAR_BLACK:
        return False
    grey = pixels.sum(axis=2, dtype=np.float32)
    grey -= grey.mean()
    return bool((grey[1:] * grey[:-1]).sum() < 4 * grey.var() * math.sqrt(grey.size))  # four deviations of chance
