"""Where to look for a lost target.

The network sees one small window at a time, so plain correlation over a thumbnail of the frame says which windows
are worth its while. A sweep of the whole frame catches what correlation misses.
"""

import math
from collections import deque
from typing import NamedTuple

import cv2
import numpy as np

from ..boxes import Array, Box, iou, transform
from ..crops import packed, stretch
from .peaks import Sighting
from .views import View

THUMBNAIL_SIDE, THUMBNAIL_TARGET = 360, 12  # pixels: the most for the frame, and enough for the target
REACH_GROWTH = 1.25  # a frame: the longer it has been gone, the further away it may be
PROMISING, CONVINCING = 0.45, 0.62  # scores: look again, centred on it; believe it
PATIENCE = 45  # frames for which things that were in view beside the target are known not to be it
CYCLE = 4  # frames: one to correlate, two for the best matches, one for the sweep


class Snapshot(NamedTuple):
    """A small copy of a frame, and where the target was in it."""

    thumbnail: Array
    step: int
    box: Box

    @classmethod
    def of(cls, view: View, box: Box, step: int = 0) -> "Snapshot":
        box = view.locate(box)
        step = step or max(math.ceil(max(view.frame.shape) / THUMBNAIL_SIDE), int(box.size / THUMBNAIL_TARGET))
        step = min(step, min(view.frame.shape[:2]) // 4) or 1
        return cls(packed(view.frame[::step, ::step], view.frame.dtype), step, Box(*np.divide(box, step)))

    def picture(self) -> Array:
        return cv2.blur(cv2.cvtColor(stretch(self.thumbnail), cv2.COLOR_RGB2GRAY), (2, 2))

    def patch(self, size: tuple[int, int]) -> Array:
        """The target and a little around it, resampled to `size`."""
        picture = self.picture()
        region = Box.around(self.box.centre, *_with_margin(self.box)).clipped(picture.shape[1], picture.shape[0], 1)
        left, top, right, bottom = (round(edge) for edge in region.xyxy)
        return cv2.resize(picture[top : max(bottom, top + 1), left : max(right, left + 1)], size)


def _with_margin(box: Box) -> tuple[int, int]:
    return round(box.w) + 2, round(box.h) + 2


class Matcher:
    """Correlates one sensor's frames with the target as it first and last looked."""

    def __init__(self, first: Snapshot, last: Snapshot) -> None:
        self.last, before = last, last.picture()
        width, height = np.minimum(_with_margin(last.box), before.shape[::-1]).tolist()
        self.patches = [snapshot.patch((width, height)) for snapshot in (first, last)]
        self.offset = np.array([width, height]) / 2
        # What matched elsewhere while the target was still in view is a look-alike.
        self.known = self._correlate(before)
        cv2.ellipse(self.known, ((last.box.centre - self.offset).tolist(), (2 * width, 2 * height), 0), (0,), -1)
        self.matches = self.novelty = np.zeros_like(self.known)
        self.from_cells = np.eye(3)

    def _correlate(self, picture: Array) -> Array:
        return np.maximum(*(cv2.matchTemplate(picture, patch, cv2.TM_CCOEFF_NORMED) for patch in self.patches))

    def update(self, view: View, box: Box, frames_lost: int) -> None:
        self.matches = self._correlate(Snapshot.of(view, box, self.last.step).picture())
        wander = 2 * round(self.last.box.size * min(0.5 + 0.1 * frames_lost, 3)) + 1
        self.novelty = self.matches - cv2.dilate(self.known, np.ones((wander, wander), np.uint8))
        step, (x, y) = self.last.step, self.offset * self.last.step
        self.from_cells = np.linalg.solve(view.to_sensor, [[step, 0, x], [0, step, y], [0, 0, 1]])

    def places(self) -> Array:
        """(N, 2) centres of the likeliest matches, best first."""
        merit = self.matches + 0.5 * self.novelty
        rows, columns = np.nonzero(merit == cv2.dilate(merit, np.ones((7, 7), np.uint8)))
        best = np.argsort(-merit[rows, columns], kind="stable")[:48]
        return transform(self.from_cells, np.column_stack([columns[best], rows[best]]))

    def was_there_before(self, centre: Array) -> bool:
        """Whether something as like the target stood about here while the target was elsewhere."""
        cell = transform(np.linalg.inv(self.from_cells), centre[None])[0]
        column, row = np.clip(cell.round(), 0, np.array(self.matches.shape[::-1]) - 1).astype(int)
        near = np.s_[max(row - 3, 0) : row + 4, max(column - 3, 0) : column + 4]
        return bool(self.novelty[near].flat[self.matches[near].argmax()] < 0.08)


class Recovery:
    """One spell of being lost."""

    def __init__(self, box: Box, bounds: tuple[int, int], window: Box) -> None:
        self.box, self.frames = box, 0
        self.lead: Box | None = None  # a promising sighting, to be looked at again
        self.matchers: dict[int, Matcher] = {}
        self.matcher: Matcher | None = None
        self.tried: deque[Array] = deque(maxlen=6)
        spacing = np.maximum(0.7 * np.array([window.w, window.h]), np.divide(bounds, 100))
        counts = np.ceil(bounds / spacing).astype(int)
        tiles = (np.indices(counts).reshape(2, -1).T + 0.5) * (bounds / counts)
        self.tiles, self.swept = tiles[np.argsort(self._distances(tiles), kind="stable")], 0

    def _distances(self, centres: Array) -> Array:
        return np.linalg.norm(centres - self.box.centre, axis=1) / self.box.size

    def _within_reach(self, centres: Array) -> Array:
        return centres[self._distances(centres) < 2 * REACH_GROWTH ** min(self.frames, 100)]

    def next_place(self) -> Box | None:
        """Where to spend this frame's second pass, or None if its time goes on correlation."""
        if self.lead:
            return self.lead
        if self.frames % CYCLE == 0:
            return None
        if self.matcher and self.frames % CYCLE < CYCLE - 1:
            for centre in self._within_reach(self.matcher.places()):
                if all(np.linalg.norm(centre - seen) > self.box.size for seen in (self.box.centre, *self.tried)):
                    return Box.around(centre, self.box.w, self.box.h)
        tiles = self._within_reach(self.tiles)
        return Box.around(tiles[self.swept % len(tiles)], self.box.w, self.box.h) if len(tiles) else None

    def correlate(self, sensor: int, view: View, first: Snapshot, last: Snapshot) -> None:
        self.matcher = self.matchers.get(sensor) or self.matchers.setdefault(sensor, Matcher(first, last))
        self.matcher.update(view, self.box, self.frames)

    def consider(self, place: Box, sighting: Sighting) -> bool:
        """Take in what the second pass saw at `place`. True if it is the target, seen twice running."""
        lead, self.lead = self.lead, None
        if not lead:
            self.tried.append(place.centre)
            self.swept += self.frames % CYCLE == CYCLE - 1
        if sighting.score < PROMISING or self.is_look_alike(sighting.box):
            return False
        if not lead:
            self.lead = sighting.box
        return bool(lead and sighting.score > CONVINCING and iou(lead, sighting.box) > 0.1)

    def is_look_alike(self, box: Box) -> bool:
        return self.frames < PATIENCE and self.matcher is not None and self.matcher.was_there_before(box.centre)
