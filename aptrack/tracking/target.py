"""One target's state: its box, the dual template, and whether it is lost."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..alignment import Rig
from ..boxes import Array, Box
from ..crops import template_of, window_around
from ..model.network import DYNAMIC, INITIAL
from ..runtime import Backend, Query
from .peaks import Sighting, best_peak
from .recovery import Recovery, Snapshot
from .streams import FROZEN_AFTER, Stream
from .views import Region, View

MIN_SIDE = 8.0  # pixels; a thinner target is followed together with its surroundings
LOST_BELOW, FOUND_ABOVE = 0.3, 0.42  # scores
SIZE_RATE = 0.7  # how much of a predicted change of size is taken, at a score of 1
MOMENTUM = 0.5  # how much of the recent velocity moves the next search window
USELESS_SHARE = 0.2
CAL_SIZE, CAL_POS = 1.0, 1.0


@dataclass(frozen=True)
class Options:
    update_interval: int
    update_threshold: float
    redetect: bool


class Plan(NamedTuple):
    """A frame's work, drawn up before any state changes."""

    rig: Rig
    views: dict[int, View]  # every sensor that came
    regions: dict[int, Region]
    live: list[int]  # those that show something
    used: list[int]  # those that the network gets
    places: list[Box]  # where the target is expected and, while it is lost, one other place
    queries: list[Query]


class Target:
    def __init__(self, backend: Backend, options: Options, rig: Rig, frames: list[Array | None], box: Box) -> None:
        self.backend, self.options, self.rig = backend, options, rig
        self.box = Box.around(box.centre, max(box.w, MIN_SIDE), max(box.h, MIN_SIDE))
        self.shrink = (box.w / self.box.w, box.h / self.box.h)
        self.extent = self._extent()
        self.velocity, self.usual_size = np.zeros(2), np.array(self.box[2:])
        self.score, self.frames, self.updates = 1.0, 0, 0
        self.recovery: Recovery | None = None
        self.lost = False
        self.streams = (Stream(), Stream())
        views, _, live = self._inspect(rig, frames)
        self._cut_templates(views, live or list(views), INITIAL, DYNAMIC)
        self.bias = self._measure_bias(views, live or list(views))

    @property
    def reported_box(self) -> Box:
        box = Box.around(self.box.centre, self.box.w * self.shrink[0], self.box.h * self.shrink[1])
        return box.clipped(*self.rig.bounds, min_side=min(box.w, box.h, 1))

    def plan(self, rig: Rig, frames: list[Array | None]) -> Plan:
        views, regions, live = self._inspect(rig, frames)
        used = [sensor for sensor in live if self.streams[sensor].initial is not None] or live
        if len(used) == 2:
            frozen = [sensor for sensor in used if self.streams[sensor].repeats_with(views[sensor]) > FROZEN_AFTER]
            # A still scene repeats too, so the frame is only set aside if the other sensor can take over.
            if len(frozen) == 1 and self.streams[1 - frozen[0]].share > USELESS_SHARE:
                used = [1 - frozen[0]]

        expected = Box.around(self.box.centre + MOMENTUM * self.velocity, self.box.w, self.box.h)
        places = [self.recovery.box if self.recovery else expected] if used else []
        if used and self.recovery and (place := self.recovery.next_place()):
            places.append(place)
        return Plan(rig, views, regions, live, used, places, [self._query(views, used, place) for place in places])

    def advance(self, plan: Plan, cells: list[Array]) -> None:
        """Take in the network's answer to each of the plan's queries."""
        self.rig, self.frames = plan.rig, self.frames + 1
        for sensor, view in plan.views.items():
            self.streams[sensor].watch(view, plan.regions[sensor])
        if not cells:
            self.score = 0.0
            self._lose()
            return

        sighting = self._sighting(cells[0], plan.places[0])
        lost = sighting.score < (FOUND_ABOVE if self.recovery else LOST_BELOW)
        if self.recovery:
            sighting, lost = self._recover(self.recovery, plan, cells, sighting, lost)
        self.score = sighting.score
        if lost:
            self._lose()
            if self.options.redetect:
                return
        self._move(sighting)
        self.lost, self.recovery = lost, None
        if len(plan.used) == 2 and not lost:
            for stream, share in zip(self.streams, (sighting.first_share, 1 - sighting.first_share), strict=True):
                stream.share, stream.usual_share = share, stream.usual_share or share
        if not lost:
            self._update_templates(plan)

    def _recover(
        self, recovery: Recovery, plan: Plan, cells: list[Array], near: Sighting, lost: bool
    ) -> tuple[Sighting, bool]:
        if len(cells) == 1:
            sensor = max(plan.used, key=lambda sensor: self.streams[sensor].share)
            first, last = self.streams[sensor].first_snapshot, self.streams[sensor].last_snapshot
            if lost and first and last:
                recovery.correlate(sensor, plan.views[sensor], first, last)
        else:
            far = self._sighting(cells[1], plan.places[1], centred=recovery.lead is not None)
            if recovery.consider(plan.places[1], far) and far.score > near.score:
                return far, False
        return near, lost

    def _lose(self) -> None:
        self.lost, self.velocity = True, np.zeros(2)
        if self.recovery:
            self.recovery.frames += 1
        elif self.options.redetect:
            # The box shrinks as a target slips out of sight, but the target will come back whole.
            whole = Box.around(self.box.centre, *self.usual_size)
            self.recovery = Recovery(whole, self.rig.bounds, self._window(whole))

    def _move(self, sighting: Sighting) -> None:
        before, seen = self.recovery.box if self.recovery else self.box, sighting.box
        rate = SIZE_RATE * sighting.score
        width, height = before.w * (seen.w / before.w) ** rate, before.h * (seen.h / before.h) ** rate
        self.box = Box.around(seen.centre, width, height).clipped(*self.rig.bounds, MIN_SIDE)
        if not self._at_edge():
            self.usual_size += 0.1 * sighting.score * (self.box[2:] - self.usual_size)
        if not self.lost:
            self.velocity = 0.5 * self.velocity + 0.5 * (self.box.centre - before.centre)

    def _update_templates(self, plan: Plan) -> None:
        if self.score <= self.options.update_threshold:
            return
        if newcomers := [sensor for sensor in plan.live if self.streams[sensor].initial is None]:
            self._cut_templates(plan.views, newcomers, INITIAL, DYNAMIC)
        elif self.options.update_interval and self.frames % self.options.update_interval == 0:
            sensors = [sensor for sensor in plan.used if len(plan.used) == 1 or not self.streams[sensor].faded]
            self._cut_templates(plan.views, sensors, DYNAMIC)
            self.updates += 1
            for sensor in sensors:
                self.streams[sensor].usual_share = self.streams[sensor].share

    def _cut_templates(self, views: dict[int, View], sensors: list[int], *slots: int) -> None:
        crops = np.array([self._crop(views[sensor], self.box) for sensor in sensors])
        templates = template_of(crops, self.backend.config.template_size).repeat(len(slots), axis=0)
        extents = np.tile(self._extent(), (len(templates), 1))
        memories = iter(self.backend.remember(templates, extents, np.array(slots * len(sensors), np.int64)))
        for sensor in sensors:
            stream = self.streams[sensor]
            if self.options.redetect and (INITIAL in slots or not self._at_edge()):
                stream.last_snapshot = Snapshot.of(views[sensor], self.box)
            if INITIAL in slots:
                stream.initial, stream.first_snapshot = next(memories), stream.last_snapshot
            stream.dynamic = next(memories)

    def _measure_bias(self, views: dict[int, View], sensors: list[int]) -> Array:
        """How the network's idea of the target differs from the user's box: shift and log scale.

        It may see a head where the user drew a face. Left alone, that error feeds back through the window and grows.
        """
        shifts = np.array([(1, 1), (-1, -1)]) * 0.08 * (self.box.w, self.box.h)  # to average over patch positions
        places = [Box.around(self.box.centre + shift, self.box.w, self.box.h) for shift in shifts]
        answers = self.backend.search([self._query(views, sensors, place) for place in places])
        seen = Box(*np.mean([best_peak(c, self._window(p)).box for c, p in zip(answers, places, strict=True)], axis=0))
        shift, scale = (self.box.centre - seen.centre) / self.box[2:], np.log(np.divide(self.box[2:], seen[2:]))
        return np.concatenate([CAL_POS * shift.clip(-0.2, 0.2), CAL_SIZE * scale.clip(-0.4, 0.4)])

    def _sighting(self, cells: Array, place: Box, centred: bool = True) -> Sighting:
        seen = best_peak(cells, self._window(place), centred)
        sides = np.exp(self.bias[2:]) * seen.box[2:]
        return seen._replace(box=Box.around(seen.box.centre + self.bias[:2] * sides, *sides))

    def _query(self, views: dict[int, View], sensors: list[int], place: Box) -> Query:
        # A sensor that has never seen the target borrows the other's templates.
        streams = [
            self.streams[sensor if self.streams[sensor].initial is not None else 1 - sensor] for sensor in sensors
        ]
        crops = [self._crop(views[sensor], place) for sensor in sensors]
        return Query(crops, [stream.initial for stream in streams], [stream.dynamic for stream in streams], self.extent)

    def _inspect(self, rig: Rig, frames: list[Array | None]) -> tuple[dict[int, View], dict[int, Region], list[int]]:
        views = {sensor: View(frame, rig.to_sensor(sensor)) for sensor, frame in enumerate(frames) if frame is not None}
        regions = {sensor: view.sparse(self._window(self.box)) for sensor, view in views.items()}
        return views, regions, [sensor for sensor, view in views.items() if not view.is_blank(regions[sensor])]

    def _at_edge(self) -> bool:
        return min(*self.box[:2], *np.subtract(self.rig.bounds, self.box.xyxy[2:])) < 1

    def _window(self, box: Box) -> Box:
        # Snapped to quarter pixels, so that rounding noise (from batching, say) does not grow from frame to frame.
        return Box(*(round(4 * value) / 4 for value in window_around(box, self.backend.config.search_factor)))

    def _crop(self, view: View, box: Box) -> Array:
        return view.crop(self._window(box), self.backend.config.search_size)

    def _extent(self) -> Array:
        window = self._window(self.box)
        return np.array([self.box.w / window.w, self.box.h / window.h], np.float32)
