"""How the two sensors' pixels relate to each other and to the boxes."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike

from .boxes import Array, transform
from .crops import CORNERS

SENSORS = ("rgb", "x")
ASPECT_TOLERANCE = 0.015  # rounding, as between 346x260 and 640x480
Size = tuple[int, int]


def fit_alignment(x_points: ArrayLike, rgb_points: ArrayLike) -> Array:
    """The 3x3 homography from X to RGB, for `Tracker(alignment=...)`.

    Args:
        x_points: four or more (x, y) pixel positions in an X frame, spread across it.
        rgb_points: the same places in the RGB frame.
    """
    source, destination = (np.asarray(points, float) for points in (x_points, rgb_points))
    for name, points in (("x_points", source), ("rgb_points", destination)):
        if points.shape[-1:] != (2,) or points.size < 8 or not np.isfinite(points).all():
            raise ValueError(f"{name} has shape {points.shape} or is not finite; pass four or more (x, y) points")
        spread = np.linalg.svd(points.reshape(-1, 2) - points.reshape(-1, 2).mean(axis=0), compute_uv=False)
        if spread[1] <= 1e-3 * spread[0]:
            raise ValueError(f"{name} lie on one line; spread them across the frame")
    if source.size != destination.size:
        raise ValueError(f"x_points has {source.size // 2} points and rgb_points {destination.size // 2}; pass pairs")
    matrix = cv2.findHomography(source.reshape(-1, 2), destination.reshape(-1, 2))[0]
    if matrix is None or np.linalg.matrix_rank(matrix) < 3:
        raise ValueError("no homography fits x_points and rgb_points; spread them across the frame")
    return matrix


def as_alignment(alignment: ArrayLike) -> Array:
    accepted = "pass an invertible 3x3 homography from X to RGB, such as fit_alignment returns"
    try:
        matrix = np.array(alignment, float)
    except (TypeError, ValueError):
        raise TypeError(f"alignment is {alignment!r:.80}; {accepted}") from None
    if matrix.shape == (2, 3):
        matrix = np.vstack([matrix, (0, 0, 1)])
    if matrix.shape != (3, 3) or not np.isfinite(matrix).all() or np.linalg.matrix_rank(matrix) < 3:
        raise ValueError(f"alignment is {matrix.tolist()!r:.80}; {accepted}")
    return matrix


@dataclass(frozen=True)
class Rig:
    """The sensors seen since `init`. Boxes are in RGB pixels, or in X's if it came first and has no alignment."""

    alignment: Array | None
    sizes: tuple[Size | None, ...] = (None, None)
    bounds: Size = (0, 0)  # width and height of the space that boxes live in

    def seeing(self, frames: list[Array | None]) -> "Rig":
        """The rig once it has these frames, or an error if they do not fit it."""
        sizes = list(self.sizes)
        for sensor, frame in enumerate(frames):
            if frame is not None:
                size = (frame.shape[1], frame.shape[0])
                if (known := sizes[sensor]) and known != size:
                    raise ValueError(
                        f"{SENSORS[sensor]} is {size[0]}x{size[1]} but was {known[0]}x{known[1]}; "
                        "frames must keep their size until the next init"
                    )
                sizes[sensor] = size
        if tuple(sizes) == self.sizes:
            return self
        rgb, x = sizes
        if self.alignment is None:
            if rgb and x and abs(rgb[0] * x[1] / (rgb[1] * x[0]) - 1) > ASPECT_TOLERANCE:
                raise ValueError(
                    f"rgb is {rgb[0]}x{rgb[1]} and x is {x[0]}x{x[1]}: with different aspect ratios it is unclear how "
                    "they line up. Pass alignment=, a homography from X to RGB (aptrack.fit_alignment fits one)"
                )
            bounds = self.bounds if any(self.sizes) else rgb or x
        else:
            bounds = rgb or tuple(np.ceil(transform(self.alignment, CORNERS * x).max(axis=0)).astype(int).tolist())
        assert bounds
        return Rig(self.alignment, tuple(sizes), bounds)

    def to_sensor(self, sensor: int) -> Array:
        """The map from box coordinates to a sensor's pixels."""
        if self.alignment is not None:
            return np.linalg.inv(self.alignment) if sensor else np.eye(3)
        return np.diag([*np.divide(self.sizes[sensor] or self.bounds, self.bounds), 1])
