"""Search-sized pictures of a scene, and the ways in which things are put on them."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from ..boxes import Array, Box, transform
from ..crops import CORNERS, crop, warp, window_around, window_matrix
from .corpus import Shot, Track, read_frame, read_mask

TARGET = 32  # the target's number in `Canvas.objects`
# What an object of unknown shape is taken to be: unlike its box, it barely grows when it is turned a little.
ELLIPSE = 0.5 + 0.5 * np.sin(np.arange(24)[:, None] * np.pi / 12 + (0, np.pi / 2))


@dataclass
class Subject:
    """A decoded shot, and the object in it that is followed."""

    picture: Array  # RGB, or X where the shot has nothing else
    x: Array | None
    outline: Array  # (N, 2) points on the object's convex hull
    instances: Array | None = None
    silhouette: Array | None = None
    whole: Array | None = None  # the silhouette of the object, if only a part of it is followed

    @classmethod
    def in_box(cls, shot: Shot, box: Box | None = None) -> "Subject":
        """A box in a shot; by default the whole frame."""
        picture, *others = (read_frame(path) for path in (shot.rgb, shot.x) if path)
        box = box or Box(0, 0, picture.shape[1], picture.shape[0])
        return cls(picture, others[0] if others else None, transform(window_matrix(box), ELLIPSE))

    @classmethod
    def of(cls, track: Track, index: int) -> "Subject":
        shot = track.shots[index]
        subject = cls.in_box(shot, Box(*track.boxes[index]))
        if shot.mask:
            instances = read_mask(shot.mask)
            inside = instances == track.instance if track.instance else instances > 0
            if inside.any():
                subject.instances, subject.silhouette = instances, inside.astype(np.uint8) * 255
                subject.outline = _hull(subject.silhouette)
        return subject

    def part(self, fractions: Box) -> "Subject":
        """What lies within an ellipse, which is given in fractions of the object's box."""
        if self.silhouette is None:
            return self
        ellipse = transform(window_matrix(Box.bounding(self.outline)) @ window_matrix(fractions), ELLIPSE)
        part = self.silhouette & cv2.fillConvexPoly(np.zeros_like(self.silhouette), ellipse.astype(np.int32), (255,))
        if min(cv2.boundingRect(part)[2:]) < 4:
            return self
        return replace(self, outline=_hull(part), silhouette=part, whole=self.silhouette)


def _hull(silhouette: Array) -> Array:
    contours = cv2.findContours(silhouette, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return (cv2.convexHull(np.concatenate(contours)).reshape(-1, 1, 2) + CORNERS).reshape(-1, 2)


@dataclass(frozen=True)
class Pose:
    """How a subject is turned and stretched, and how far the search window is off."""

    linear: Array
    shift: Array  # in target sizes
    scale: Array  # of the box that the window is cut for


@dataclass
class Canvas:
    picture: Array
    x: Array | None
    box: Box  # as fractions of the canvas
    inside: Array  # 255 where the frame reaches
    target: Array  # 255 on the target
    objects: Array  # a number for each known object, nearer ones higher; what X is simulated from
    masked: bool  # whether `target` is a true silhouette

    def paste(self, other: "Canvas", alpha: Array, *, on_picture: bool = True, on_x: bool = True) -> None:
        """Cover this canvas with another where `alpha` is 255."""
        if on_picture:
            self.picture = blend(self.picture, other.picture, alpha)
        if on_x and self.x is not None:
            self.x = blend(self.x, grey(other.picture) if other.x is None else other.x, alpha)


def render(subject: Subject, pose: Pose, size: int, factor: float) -> Canvas:
    """Cut the search crop that a tracker would, had the scene been posed so."""
    to_posed = np.eye(3)
    to_posed[:2, :2] = pose.linear
    box = Box.bounding(transform(to_posed, subject.outline))
    window = window_around(Box.around(box.centre, *(pose.scale * (box.w, box.h))), factor)
    window = Box.around(window.centre + pose.shift * (window.w, window.h) / factor, window.w, window.h)
    to_frame = np.linalg.solve(to_posed, window_matrix(window))
    box = Box((box.x - window.x) / window.w, (box.y - window.y) / window.h, box.w / window.w, box.h / window.h)

    height, width = subject.picture.shape[:2]
    to_canvas = np.linalg.inv(to_frame)
    inside = _filled(transform(to_canvas, CORNERS * (width, height)), size)
    x = None
    if subject.x is not None:
        x = crop(subject.x, np.diag([subject.x.shape[1] / width, subject.x.shape[0] / height, 1]) @ to_frame, size)
    if subject.silhouette is None or subject.instances is None:
        target, objects = _filled(transform(to_canvas, subject.outline), size), np.zeros((size, size), np.uint8)
    else:
        target, objects = warp(subject.silhouette, to_frame, size), warp(subject.instances, to_frame, size) % 31
        objects[(target if subject.whole is None else warp(subject.whole, to_frame, size)) > 127] = TARGET
    return Canvas(
        crop(subject.picture, to_frame, size), x, box, inside, target, objects, subject.silhouette is not None
    )


def _filled(polygon: Array, size: int) -> Array:
    points = np.round((polygon * size - 0.5).clip(-2e4, 2e4)).astype(np.int32)
    return cv2.fillConvexPoly(np.zeros((size, size), np.uint8), points, (255,))


def random_linear(rng: Generator, angle: float, distortion: float) -> Array:
    """A rotation by `angle` after a random stretch and shear."""
    cos, sin = math.cos(angle), math.sin(angle)
    stretch, shear = np.exp(rng.normal(0, distortion)), rng.normal(0, distortion)
    return np.array([[cos, -sin], [sin, cos]]) @ np.array([[stretch, shear], [0, 1 / stretch]])


def bend(rng: Generator, canvas: Canvas, strength: float) -> None:
    """Deform smoothly, as a body does between frames; the box follows the silhouette."""
    size = len(canvas.picture)
    columns, rows = np.meshgrid(*[np.arange(size, dtype=np.float32)] * 2)
    maps = [axis + cloud(rng, size, 9) * np.float32(strength * size) for axis in (columns, rows)]
    target = cv2.remap(canvas.target, maps[0], maps[1], cv2.INTER_LINEAR)
    before, after = (np.array(cv2.boundingRect((m > 127).view(np.uint8)), float) for m in (canvas.target, target))
    if min(*before[2:], *after[2:]) < 4:
        return
    canvas.box, canvas.target = Box(*(canvas.box + (after - before) / size)), target
    canvas.picture = cv2.remap(canvas.picture, maps[0], maps[1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    if canvas.x is not None:
        canvas.x = cv2.remap(canvas.x, maps[0], maps[1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    canvas.inside = cv2.remap(canvas.inside, maps[0], maps[1], cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    canvas.objects = cv2.remap(canvas.objects, maps[0], maps[1], cv2.INTER_NEAREST)


def cloud(rng: Generator, size: int, cells: int) -> Array:
    """Smooth noise of about unit deviation."""
    return cv2.resize(rng.standard_normal((cells, cells), np.float32), (size, size), interpolation=cv2.INTER_CUBIC)


def blend(under: Array, over: Array, alpha: Array) -> Array:
    weight = alpha.astype(np.float32) / 255
    return cv2.blendLinear(over, under, weight, 1 - weight)


def grey(picture: Array) -> Array:
    return cv2.cvtColor(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)


def to_bytes(values: Array) -> Array:
    return values.clip(0, 255).astype(np.uint8)
