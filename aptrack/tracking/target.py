"""One target from frame to frame: its box, when its template is updated, and whether it is lost."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..alignment import Rig
from ..boxes import Array, Box
from ..runtime import Backend, Query
from .peaks import Sighting, best_peak
from .recovery import CYCLE, Recovery
from .streams import Inspection, Streams

MIN_SIDE = 8.0  # pixels; a thinner target is followed together with its surroundings
LOST_BELOW, FOUND_ABOVE = 0.2, 0.4  # scores
SIZE_RATE = 0.2  # how much of a predicted change of size the next window takes, at a score of 1
MAX_CORRECTION = 1.5  # of the network's idea of the target's size
MOMENTUM = 0.5  # how much of the recent velocity moves the next search window


@dataclass(frozen=True)
class Options:
    update_interval: int
    update_threshold: float
    redetect: bool


class Plan(NamedTuple):
    """A frame's work, drawn up before any state changes."""

    seen: Inspection
    places: list[Box]  # where the target is expected and, while it is being looked for, one other place
    queries: list[Query]


class Target:
    def __init__(self, backend: Backend, options: Options, rig: Rig, frames: list[Array | None], box: Box) -> None:
        self.backend, self.options, self.rig = backend, options, rig
        self.box = Box.around(box.centre, max(box.w, MIN_SIDE), max(box.h, MIN_SIDE))
        self.found = self.box  # what is reported; `box`, which windows and templates are cut for, lags it in size
        self.shrink = (box.w / self.box.w, box.h / self.box.h)
        self.velocity, self.usual_size = np.zeros(2), np.array(self.box[2:])
        self.score, self.lost, self.frames, self.updates = 1.0, False, 0, 0
        self.recovery: Recovery | None = None

        self.streams = Streams(backend)
        seen = self.streams.inspect(rig, frames, self.box)
        seen = seen._replace(used=seen.live or list(seen.views))
        self.streams.start(seen, seen.used, self.box)
        self.size_correction = self._calibrate(seen)

    @property
    def reported_box(self) -> Box:
        box = Box.around(self.found.centre, self.found.w * self.shrink[0], self.found.h * self.shrink[1])
        return box.clipped(*self.rig.bounds, min_side=min(box.w, box.h, 1))

    def plan(self, rig: Rig, frames: list[Array | None]) -> Plan:
        seen = self.streams.inspect(rig, frames, self.box)
        places = [Box.around(self.box.centre + MOMENTUM * self.velocity, *self._expected_size())] if seen.used else []
        if places and self.recovery and (place := self.recovery.next_place(self.box)):
            places.append(place)
        # A template that has caught an occluder would vouch for it, so the one before judges each chance to update.
        earlier = self._is_chance(self.frames + 1)
        return Plan(seen, places, [self.streams.query(seen, place, earlier) for place in places])

    def advance(self, plan: Plan, cells: list[Array]) -> None:
        """Take in the network's answer to each of the plan's queries."""
        self.rig, self.frames = plan.seen.rig, self.frames + 1
        self.streams.watch(plan.seen)
        if not cells:
            self.score = 0.0
            self._lose()
            return

        sighting = self._sighting(cells[0], plan.places[0])
        if self.recovery:
            sighting = self._search_wider(self.recovery, plan, cells, sighting)
        self.score = sighting.score
        lost = self.score < (FOUND_ABOVE if self.lost else LOST_BELOW)
        if not (lost and self.options.redetect):
            self._move(sighting)
        if lost:
            self._lose()
            return

        self.lost = False
        if len(plan.seen.used) == 2:
            self.streams.weigh(sighting.first_share)
        if not self.recovery or self.recovery.settles(self.score):
            self.recovery = None
            self._update_templates(plan.seen)

    def _calibrate(self, seen: Inspection) -> Array:
        """The sides of the user's box over those that the network finds in the same frame.

        It may see a head where the user drew a face. Left alone, that error feeds back through the window and grows.
        """
        # Two looks, a little apart, to average over how the target falls on the patches.
        sides = np.array(self.box[2:])
        places = [Box.around(self.box.centre + shift * sides, *sides) for shift in (-0.08, 0.08)]
        answers = self.backend.search([self.streams.query(seen, place) for place in places])
        found = [best_peak(cells, self.streams.window(place)).box for cells, place in zip(answers, places, strict=True)]
        return np.clip(sides / np.mean(found, axis=0)[2:], 1 / MAX_CORRECTION, MAX_CORRECTION)

    def _sighting(self, cells: Array, place: Box, centred: bool = True) -> Sighting:
        sighting = best_peak(cells, self.streams.window(place), centred)
        return sighting._replace(box=Box.around(sighting.box.centre, *self.size_correction * sighting.box[2:]))

    def _search_wider(self, recovery: Recovery, plan: Plan, cells: list[Array], near: Sighting) -> Sighting:
        if len(cells) == 1:
            by_share = sorted(plan.seen.used, key=lambda sensor: -self.streams.each[sensor].share)
            sensor = by_share[recovery.looks // CYCLE % len(by_share)]
            stream = self.streams.each[sensor]
            recovery.match(plan.seen.views[sensor], sensor, stream.first_snapshot, stream.last_snapshot)
            return near
        far = self._sighting(cells[1], plan.places[1], centred=recovery.lead is not None)
        if not recovery.consider(plan.places[1], far, near.score):
            return near
        self.lost = True  # what was being followed, if anything, was not the target
        return far

    def _lose(self) -> None:
        self.streams.undo_update()  # the newest template often shows the start of whatever went wrong
        self.lost, self.velocity = True, np.zeros(2)
        if self.recovery:
            self.recovery.miss()
        elif self.options.redetect:
            whole = Box.around(self.box.centre, *self.usual_size)
            self.recovery = Recovery(whole, self.rig.bounds, self.streams.window(whole))

    def _move(self, sighting: Sighting) -> None:
        before, size = self.box, self._expected_size()
        change = (sighting.box[2:] / size) ** sighting.score
        # One frame's error of size would come back through the window and the template, and grow.
        self.found, self.box = (
            Box.around(sighting.box.centre, *size * change**rate).clipped(*self.rig.bounds, MIN_SIDE)
            for rate in (1, SIZE_RATE)
        )
        self.velocity = np.zeros(2) if self.lost else (self.velocity + self.box.centre - before.centre) / 2
        if not (self.recovery or self._at_edge()):
            self.usual_size += 0.1 * sighting.score * (self.box[2:] - self.usual_size)

    def _update_templates(self, seen: Inspection) -> None:
        if self.score <= self.options.update_threshold:
            if self._is_chance(self.frames):
                self.streams.undo_update()
        elif newcomers := [sensor for sensor in seen.live if self.streams.each[sensor].initial is None]:
            self.streams.start(seen, newcomers, self.box)
        elif self._is_chance(self.frames):
            self.streams.update(seen, self.box, whole=not self._at_edge())
            self.updates += 1

    def _expected_size(self) -> Array:
        # The box shrinks as a target slips out of sight, but the target will come back whole.
        return self.usual_size if self.lost and self.recovery else np.array(self.box[2:])

    def _is_chance(self, frame: int) -> bool:
        return self.options.update_interval > 0 and frame % self.options.update_interval == 0

    def _at_edge(self) -> bool:
        return min(*self.box[:2], *np.subtract(self.rig.bounds, self.box.xyxy[2:])) < 1
