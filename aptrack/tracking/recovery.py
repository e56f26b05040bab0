"""Where to look for a lost target.

The network sees one small window at a time, so a cheap match over the whole frame says which windows are worth its
while. A slow sweep catches what the match misses.
"""

from collections import deque

import numpy as np

from ..boxes import Array, Box, iou
from .matching import Matcher, Snapshot
from .peaks import Sighting
from .views import View

REACH_GROWTH = 1.25  # a frame: the longer it has been gone, the further away it may be
PROMISING, CONVINCING = 0.5, 0.68  # scores: look again, centred on it; believe it
PATIENCE = 45  # frames for which things that were in view beside the target are known not to be it
CYCLE = 5  # frames: one to match, three for the best matches, one for the sweep
PROBATION = 30  # frames after which a doubtful find is taken for the target
ZOOM = 1.25  # a first look takes a wider window


class Recovery:
    """From losing the target until being sure of it again."""

    def __init__(self, box: Box, bounds: tuple[int, int], window: Box) -> None:
        self.box = box
        self.frames = 0  # since it was lost
        self.looks = 0  # frames with something to look at, other than second looks
        self.followed = 0  # frames running on which something doubtful has been followed
        self.lead: Box | None = None  # a promising sighting, to be looked at again
        self.matchers: dict[int, Matcher] = {}
        self.matcher: Matcher | None = None
        self.tried: deque[Array] = deque(maxlen=12)
        spacing = np.maximum(0.7 * ZOOM * np.array([window.w, window.h]), np.divide(bounds, 100))
        counts = np.ceil(bounds / spacing).astype(int)
        tiles = (np.indices(counts).reshape(2, -1).T + 0.5) * (bounds / counts)
        self.tiles = tiles[np.argsort(self._distances(tiles), kind="stable")]

    def _distances(self, centres: Array) -> Array:
        return np.linalg.norm(centres - self.box.centre, axis=1) / self.box.size

    def _within_reach(self, centres: Array) -> Array:
        return centres[self._distances(centres) < 2 * REACH_GROWTH ** min(self.frames, 100)]

    def next_place(self, current: Box) -> Box | None:
        """Where to spend this frame's second pass, or None if its time goes on matching."""
        if self.lead or self.looks % CYCLE == 0:
            return self.lead
        tiles, seen = self._within_reach(self.tiles), np.array([current.centre, *self.tried])
        centres = [tiles[self.looks // CYCLE % len(tiles)]] if len(tiles) else []
        if self.matcher and self.looks % CYCLE < CYCLE - 1:
            matches = self._within_reach(self.matcher.places())
            centres = [*matches[np.linalg.norm(matches[:, None] - seen, axis=2).min(axis=1) > self.box.size], *centres]
        return Box.around(centres[0], ZOOM * self.box.w, ZOOM * self.box.h) if centres else None

    def match(self, view: View, sensor: int, first: Snapshot | None, last: Snapshot | None) -> None:
        self.looks += 1
        if first and last:
            self.matcher = self.matchers.get(sensor) or self.matchers.setdefault(sensor, Matcher(first, last))
            self.matcher.update(view, self.box, self.frames)

    def consider(self, place: Box, sighting: Sighting, to_beat: float) -> bool:
        """Take in what the second pass saw at `place`. True if it is the target, seen twice running."""
        lead, self.lead = self.lead, None
        if not lead:
            self.tried.append(place.centre)
            self.looks += 1
        if sighting.score < PROMISING or self._is_look_alike(sighting.box):
            return False
        if not lead:
            self.lead = Box.around(sighting.box.centre, self.box.w, self.box.h)
        return bool(lead and sighting.score > max(CONVINCING, to_beat + 0.04) and iou(lead, sighting.box) > 0.1)

    def miss(self) -> None:
        self.frames, self.followed = self.frames + 1, 0

    def settles(self, score: float) -> bool:
        """Count a frame on which something was followed. While that is in doubt, the search goes on."""
        self.frames, self.followed = self.frames + 1, self.followed + 1
        return score > CONVINCING or self.followed > PROBATION

    def _is_look_alike(self, box: Box) -> bool:
        return self.frames < PATIENCE and self.matcher is not None and self.matcher.was_there_before(box.centre)
