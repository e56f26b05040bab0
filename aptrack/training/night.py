"""An event camera beside an RGB camera that mostly has too little light.

Events show motion, not looks, so the motion has to be right: real in clips, and widely varied elsewhere.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from ..boxes import Array
from ..crops import stretch
from .canvas import Canvas, cloud
from .sensors import draw_camera, draw_failure, fire, misalign, moving_parts, noisy

MAX_MOVERS = 5


@dataclass(frozen=True)
class EventCamera:
    """What holds for the three views of a scene."""

    threshold: float  # change of log brightness
    floor: float  # added to the brightness; a high one stands for a scene of little contrast
    noise: float  # in thresholds
    side: int  # sensor pixels across a crop
    shake: float  # typical speeds, in pixels a frame
    speed: float

    @classmethod
    def draw(cls, rng: Generator) -> "EventCamera":
        threshold, floor, noise, side, shake, speed = np.exp(
            rng.uniform(*np.log([(0.12, 6, 0.04, 60, 0.25, 0.5), (0.38, 50, 0.42, 290, 6, 8)]))
        )
        return cls(threshold, floor, noise, int(side), shake * (rng.random() < 0.65), speed)

    def between(self, rng: Generator, before: Array, now: Array) -> Array:
        """The events from one picture to another."""
        logs = np.log(np.arange(256, dtype=np.float32) + np.float32(self.floor))
        first, second = (cv2.LUT(_brightness(picture), logs) for picture in (before, now))
        return fire(rng, second - first, self.threshold, self.noise * self.threshold)

    def watch(self, rng: Generator, canvas: Canvas) -> Array:
        """The events of a still scene, had the camera and each object just moved."""
        size, now = len(canvas.picture), _brightness(canvas.picture)
        before = cv2.remap(now, *_motion(rng, size, self.shake, 0.1), cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        parts = canvas.objects if canvas.objects.any() else moving_parts(rng, canvas) * (rng.random() < 0.6)
        for number in np.unique(parts[parts > 0])[-MAX_MOVERS:]:
            maps, part = _motion(rng, size, self.speed, rng.uniform(0, 0.7)), (parts == number).view(np.uint8)
            swept = part | cv2.remap(part, *maps, cv2.INTER_NEAREST)
            before = np.where(swept, cv2.remap(now, *maps, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE), before)
        sensed = (cv2.resize(p, (self.side,) * 2, interpolation=cv2.INTER_AREA) for p in (before, now))
        return cv2.resize(self.between(rng, *sensed), (size, size))

    def film(self, rng: Generator, views: tuple[Canvas, ...]) -> list[list[Array]]:
        """The RGB pictures and the event pictures of a scene's views."""
        rgb = list(map(draw_camera(rng, colour=True), (view.picture for view in views)))
        light = rng.choice(["night", "failing", "day"], p=[0.74, 0.13, 0.13])
        if light == "night":
            rgb = self._darken(rng, rgb)
        elif light == "failing":
            first = int(rng.integers(len(views)))
            rgb[first:] = map(draw_failure(rng, colour=True), rgb[first:])
        events = [self.watch(rng, view) if view.x is None else view.x for view in views]
        if rng.random() < 0.25:
            shift = rng.normal(0, 1.2, 2)
            events = [misalign(picture, shift, 1.0) for picture in events]
        return [rgb, events]

    def _darken(self, rng: Generator, pictures: list[Array]) -> list[Array]:
        """A few grey levels of signal under as many of noise."""
        gain, black, noise = np.exp(rng.uniform(np.log(0.009), np.log(0.045))), rng.uniform(0, 2.5), rng.uniform(1, 2.6)
        dim = [cv2.resize(p, (self.side,) * 2) * np.float32(gain) + np.float32(black) for p in pictures]
        return [cv2.resize(stretch(noisy(rng, p, noise, colour=True)), pictures[0].shape[:2]) for p in dim]


def _brightness(picture: Array) -> Array:
    picture = picture if picture.dtype == np.uint8 else stretch(picture)
    return cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) if picture.shape[2:] == (3,) else np.atleast_3d(picture)[..., 0]


def _motion(rng: Generator, size: int, speed: float, suppleness: float) -> tuple[Array, Array]:
    """Where each pixel comes from, across and down."""
    speed *= np.exp(rng.normal(0, 0.6))
    across, down = (
        axis + np.float32(speed * rng.normal(0, 0.7)) + np.float32(speed * suppleness) * cloud(rng, size, 8)
        for axis in np.meshgrid(*[np.arange(size, dtype=np.float32)] * 2)
    )
    return across, down
