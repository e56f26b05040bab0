"""Box geometry. A box is x, y, w, h, where the pixel (0, 0) spans 0 to 1."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
MAX_FRAME_SIDE = 16_384


class Box(NamedTuple):
    """Left, top, width and height in pixels."""

    x: float
    y: float
    w: float
    h: float

    @classmethod
    def around(cls, centre: ArrayLike, w: float, h: float) -> "Box":
        cx, cy = np.asarray(centre, float).tolist()
        return cls(cx - w / 2, cy - h / 2, float(w), float(h))

    @classmethod
    def bounding(cls, points: Array) -> "Box":
        (left, top), (right, bottom) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
        return cls(left, top, right - left, bottom - top)

    @property
    def xyxy(self) -> tuple[float, float, float, float]:
        return self.x, self.y, self.x + self.w, self.y + self.h

    @property
    def centre(self) -> Array:
        return np.array([self.x + self.w / 2, self.y + self.h / 2])

    @property
    def size(self) -> float:
        """The side of a square of the same area."""
        return math.sqrt(self.w * self.h)

    def clipped(self, width: float, height: float, min_side: float = 0) -> "Box":
        """The part inside a frame, grown inwards where it would be thinner than `min_side`."""

        def span(start: float, length: float, limit: float) -> tuple[float, float]:
            least = min(min_side, limit)
            first = min(max(start, 0.0), limit - least)
            return float(first), float(max(min(start + length, limit) - first, least))

        (x, w), (y, h) = span(self.x, self.w, width), span(self.y, self.h, height)
        return Box(x, y, w, h)


def iou(first: ArrayLike, second: ArrayLike) -> Array:
    """Intersection over union of (..., 4) boxes; 0 where either is empty or NaN."""
    a, b = np.asarray(first, float), np.asarray(second, float)
    sides = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    shared = sides.clip(0).prod(axis=-1)
    union = a[..., 2:].prod(axis=-1) + b[..., 2:].prod(axis=-1) - shared
    return np.divide(shared, union, out=np.zeros_like(shared), where=union > 0).clip(0, 1)


def transform(matrix: Array, points: Array) -> Array:
    """Apply a 3x3 homography to (N, 2) points."""
    mapped = points @ matrix[:, :2].T + matrix[:, 2]
    return mapped[:, :2] / mapped[:, 2:]
