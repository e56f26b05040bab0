"""A generated RGB and thermal scene with known boxes, for the demo, the benchmark and the tests."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import ArrayLike

from .boxes import Array, Box

WIDTH, HEIGHT = 640, 480


class SyntheticScene:
    """Two rovers drive among rocks. Smoke blinds the camera, and later the thermal sensor fails."""

    def __init__(self, length: int = 150, failures: bool = True, seed: int = 0) -> None:
        self.length, self.failures, self.seed = length, failures, seed
        rng = np.random.default_rng(seed)
        ground = sum(_cloud(rng, cells) * weight for cells, weight in ((5, 14), (20, 9), (120, 7)))
        self._rgb = np.clip(np.add.outer(ground, (128, 126, 92)), 0, 255).astype(np.uint8)
        self._heat = 80 + 8 * _cloud(rng, 6) + 3 * _cloud(rng, 60)
        for _ in range(45):
            rock = rng.uniform(0, (WIDTH, HEIGHT)).tolist(), rng.uniform(10, 50, 2).tolist(), rng.uniform(0, 180)
            cv2.ellipse(self._rgb, rock, (rng.uniform(50, 170) + rng.normal(0, 12, 3)).tolist(), -1, cv2.LINE_AA)
            cv2.ellipse(self._heat, rock, (rng.uniform(55, 150),), -1)
        self._smoke = np.pad(_cloud(rng, 7), ((0, 0), (0, WIDTH)), "symmetric")  # so that it drifts without a seam
        self._noise = rng.standard_normal((HEIGHT + 16, WIDTH), np.float32)

    def box(self, index: int) -> Box:
        centre = 320 + 210 * np.sin(index / 32 - 1), 250 + 130 * np.sin(index / 21 + self.seed)
        scale = 1 + 0.15 * np.sin(index / 40)
        return Box.around(centre, 84 * scale, 56 * scale)

    def frames(self, index: int) -> tuple[Array, Array]:
        """8-bit RGB, and 16-bit radiometric thermal."""
        rgb, heat = self._rgb.copy(), self._heat.copy()
        _draw_rover(rgb, heat, Box.around((330 - 220 * np.sin(index / 45 - 1.2), 60), 70, 50), (50, 90, 190))
        _draw_rover(rgb, heat, self.box(index), (215, 60, 40))
        noise, progress = self._noise[index % 17 :][:HEIGHT], index / self.length
        if self.failures and (thickness := min(progress - 0.15, 0.52 - progress) / 0.06) > 0:
            smoke = np.roll(self._smoke, 4 * index, axis=1)[:, :WIDTH]
            opacity = np.clip(thickness + 0.2 * smoke, 0, 1)[..., None]
            rgb = (rgb * (1 - opacity) + (175 + 12 * smoke + noise)[..., None] * opacity).astype(np.uint8)
        heat = cv2.GaussianBlur(heat, (5, 5), 0) + noise
        if self.failures and 0.62 < progress < 0.9:  # nothing is left but the sensor's column noise
            heat[:] = 100 + 20 * self._noise[0]
        return rgb, (7000 + 8 * heat).astype(np.uint16)

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        return map(self.frames, range(self.length))


def _cloud(rng: np.random.Generator, cells: int) -> Array:
    return cv2.resize(rng.standard_normal((cells, cells), np.float32), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)


def _draw_rover(rgb: Array, heat: Array, box: Box, paint: tuple[int, int, int]) -> None:
    angles = np.linspace(0, 2 * np.pi, 20)
    disc = np.column_stack([0.13 * np.cos(angles), 0.195 * np.sin(angles)])
    parts: list[tuple[ArrayLike, tuple[int, int, int], int]] = [
        ([(0, 0.42), (0.18, 0.36), (0.3, 0), (0.68, 0), (0.82, 0.36), (1, 0.46), (1, 0.8), (0, 0.8)], paint, 175),
        ([(0.27, 0.36), (0.35, 0.09), (0.64, 0.09), (0.73, 0.36)], (190, 225, 240), 120),
        ([(0, 0.52), (1, 0.52), (1, 0.59), (0, 0.59)], (245, 240, 225), 195),
        *((disc + (across, 0.805), (25, 25, 28), 225) for across in (0.22, 0.78)),
        *((disc * 0.45 + (across, 0.805), (185, 185, 185), 160) for across in (0.22, 0.78)),
    ]
    for outline, colour, warmth in parts:
        points = [np.round(16 * (np.asarray(outline) * box[2:] + box[:2] - 0.5)).astype(np.int32)]
        cv2.fillPoly(rgb, points, colour, cv2.LINE_AA, shift=4)
        cv2.fillPoly(heat, points, (warmth,), shift=4)
