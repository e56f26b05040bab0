"""A cheap guess, from a thumbnail of the whole frame, at where the target may be."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from ..boxes import Array, Box, transform
from ..crops import packed, stretch
from .views import View

THUMBNAIL_SIDE, THUMBNAIL_TARGET = 320, 14  # pixels: the most for the frame, and enough for the target
SAME_THING, NOTICEABLE = 0.88, 0.03  # a correlation, and a difference between two


class Snapshot(NamedTuple):
    """A small copy of a frame, and where the target was in it."""

    thumbnail: Array
    step: int
    box: Box

    @classmethod
    def of(cls, view: View, box: Box, step: int = 0) -> "Snapshot":
        box = view.locate(box)
        step = step or max(math.ceil(max(view.frame.shape) / THUMBNAIL_SIDE), int(box.size / THUMBNAIL_TARGET))
        step = min(step, min(view.frame.shape[:2]) // 4)
        return cls(packed(view.frame[::step, ::step], view.frame.dtype), step, Box(*np.divide(box, step)))

    def picture(self) -> Array:
        return cv2.blur(stretch(self.thumbnail), (2, 2))


class Appearance:
    """The target in one snapshot: its pattern, and the colours that set it apart, which survive a change of pose."""

    def __init__(self, snapshot: Snapshot, size: tuple[int, int]) -> None:
        picture, self.size = snapshot.picture(), size
        left, top, right, bottom = map(round, snapshot.box.clipped(picture.shape[1], picture.shape[0], 2).xyxy)
        target = picture[top:bottom, left:right]
        self.patch = cv2.resize(target, size)
        inside, everywhere = (np.bincount(_colours(p).ravel(), minlength=4096) / p.size for p in (target, picture))
        self.typical = (inside / (inside + 3 * everywhere + 1e-9)).astype(np.float32)
        self.typical /= self.typical[_colours(target)].mean()

    def likeness(self, picture: Array) -> Array:
        """For each position of the patch's top left corner."""
        pattern = cv2.matchTemplate(picture, self.patch, cv2.TM_CCOEFF_NORMED)
        colour = cv2.blur(self.typical.take(_colours(picture)), self.size, anchor=(0, 0))
        return (pattern + colour[: pattern.shape[0], : pattern.shape[1]].clip(max=1)) / 2


def _colours(picture: Array) -> Array:
    """One of 4,096 bins for each pixel."""
    red, green, blue = (picture[..., channel].astype(np.intp) >> 4 for channel in range(3))
    return red << 8 | green << 4 | blue


class Matcher:
    """Compares one sensor's frames with the target as it first and last looked."""

    def __init__(self, first: Snapshot, last: Snapshot) -> None:
        self.last, before = last, last.picture()
        width, height = np.clip(np.round(last.box[2:]).astype(int), 3, before.shape[1::-1]).tolist()
        self.appearances = [Appearance(snapshot, (width, height)) for snapshot in (first, last)]
        self.before, self.picture, self.wander = before, before, 0
        self.offset = np.array([width, height]) / 2

        # What matched elsewhere while the target was in view is not the target, unless it is much more like the
        # first view than what was being followed: then the tracker had already strayed.
        like_first, like_last = (appearance.likeness(before) for appearance in self.appearances)
        self.spot = spot = last.box.centre - self.offset
        truer = like_first > like_first[_near(spot, like_first)].max() + 0.15
        self.known = np.maximum(like_first, like_last) * (_spread(truer.view(np.uint8), 3) == 0)
        cv2.ellipse(self.known, (spot.tolist(), (2 * width, 2 * height), 0), (0,), -1)
        self.matches, self.familiar, self.from_cells = np.zeros_like(self.known), self.known, np.eye(3)

    def update(self, view: View, box: Box, frames_lost: int) -> None:
        self.picture = picture = Snapshot.of(view, box, self.last.step).picture()
        self.matches = np.maximum(*(appearance.likeness(picture) for appearance in self.appearances))
        self.wander = round(self.last.box.size * min(0.5 + 0.1 * frames_lost, 3))
        self.familiar = _spread(self.known, self.wander)
        step, (x, y) = self.last.step, self.offset * self.last.step
        self.from_cells = np.linalg.solve(view.to_sensor, [[step, 0, x], [0, step, y], [0, 0, 1]])

    def places(self) -> Array:
        """(N, 2) centres of the likeliest matches, best first."""
        merit = self.matches - 0.2 * self.familiar
        rows, columns = np.nonzero(merit == _spread(merit, 3))
        best = np.argsort(-merit[rows, columns], kind="stable")[:64]
        return transform(self.from_cells, np.column_stack([columns[best], rows[best]]))

    def was_there_before(self, centre: Array) -> bool:
        """Whether the very thing at `centre` was in view while the target was elsewhere."""
        rows, columns = _near(transform(np.linalg.inv(self.from_cells), centre[None])[0], self.matches)
        down, across = np.unravel_index(self.matches[rows, columns].argmax(), self.matches[rows, columns].shape)
        row, column, (width, height) = rows.start + down, columns.start + across, self.appearances[0].size
        thing = self.picture[row : row + height, column : column + width]
        sameness = cv2.matchTemplate(self.before, thing, cv2.TM_CCOEFF_NORMED)
        # A perfect twin is told by where it stands; anything else by being more like itself, wherever the camera turns.
        other = sameness > sameness[_near(self.spot, sameness)].max() + NOTICEABLE
        other[_near(np.array([column, row]), other, self.wander)] = True
        return bool((other & (self.known > 0) & (sameness > SAME_THING)).any())


def _near(cell: Array, response: Array, radius: int = 3) -> tuple[slice, slice]:
    column, row = np.clip(cell.round(), 0, np.array(response.shape[::-1]) - 1).astype(int)
    return np.s_[max(row - radius, 0) : row + radius + 1, max(column - radius, 0) : column + radius + 1]


def _spread(response: Array, radius: int) -> Array:
    """The largest value within `radius` of each position."""
    return cv2.dilate(response, np.ones((2 * radius + 1,) * 2, np.uint8))
