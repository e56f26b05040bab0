"""Each sensor's templates and health, and which sensors the network gets."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..alignment import Rig
from ..boxes import Array, Box
from ..crops import template_of, window_around
from ..model.network import DYNAMIC, INITIAL
from ..runtime.backend import Backend, Memory, Query
from .matching import Snapshot
from .views import Region, View

FROZEN_AFTER = 3  # repeats of a frame; a 9 Hz thermal camera beside 30 Hz video makes up to three
USELESS_SHARE = 0.3  # of the evidence; a stream with less is taken to show nothing
FADED = 0.6  # of a stream's usual share; below it, a template would be darkness or smoke


@dataclass
class Stream:
    initial: Memory = None
    dynamic: Memory = None
    earlier: Memory = None  # the dynamic template before this one
    share: float = 0.5  # of the evidence, when both streams last ran
    usual_share: float = 0.0  # the same when the dynamic template was cut
    first_snapshot: Snapshot | None = None
    last_snapshot: Snapshot | None = None
    watched: tuple[Region, bytes] | None = None  # pixels around the target in the frame before
    repeats: int = 0

    def repeats_with(self, view: View) -> int:
        """How many times in a row the surroundings of the target have not changed, this frame included."""
        return self.repeats + 1 if self.watched and view.frame[self.watched[0]].tobytes() == self.watched[1] else 0


class Inspection(NamedTuple):
    """One moment's frames. Sensors are numbered 0 for RGB and 1 for X."""

    rig: Rig
    views: dict[int, View]  # every sensor that came
    regions: dict[int, Region]
    live: list[int]  # those that show something
    used: list[int]  # those that the network gets


class Streams:
    def __init__(self, backend: Backend) -> None:
        self.backend, self.config, self.each = backend, backend.config, (Stream(), Stream())
        self.extent = np.zeros(2, np.float32)  # of the initial box

    def window(self, box: Box) -> Box:
        # Snapped to quarter pixels, so that rounding noise (from batching, say) does not grow from frame to frame.
        return Box(*(round(4 * value) / 4 for value in window_around(box, self.config.search_factor)))

    def inspect(self, rig: Rig, frames: list[Array | None], box: Box) -> Inspection:
        views = {sensor: View(frame, rig.to_sensor(sensor)) for sensor, frame in enumerate(frames) if frame is not None}
        regions = {sensor: view.sparse(self.window(box)) for sensor, view in views.items()}
        live = [sensor for sensor, view in views.items() if not view.is_blank(regions[sensor])]
        used = [sensor for sensor in live if self.each[sensor].initial is not None] or live
        if len(used) == 2:
            frozen = [sensor for sensor in used if self.each[sensor].repeats_with(views[sensor]) > FROZEN_AFTER]
            # A still scene repeats too, so the frame is only set aside if the other sensor can take over.
            if len(frozen) == 1 and self.each[1 - frozen[0]].share > USELESS_SHARE:
                used = [1 - frozen[0]]
        return Inspection(rig, views, regions, live, used)

    def watch(self, seen: Inspection) -> None:
        for sensor, view in seen.views.items():
            stream, region = self.each[sensor], seen.regions[sensor]
            stream.repeats, stream.watched = stream.repeats_with(view), (region, view.frame[region].tobytes())

    def weigh(self, first_share: float) -> None:
        for stream, share in zip(self.each, (first_share, 1 - first_share), strict=True):
            stream.share, stream.usual_share = share, stream.usual_share or share

    def query(self, seen: Inspection, place: Box, earlier: bool = False) -> Query:
        # A sensor that has never seen the target borrows the other's templates.
        streams = [self.each[sensor if self.each[sensor].initial is not None else 1 - sensor] for sensor in seen.used]
        dynamic = [stream.earlier if earlier else stream.dynamic for stream in streams]
        return Query(self._crops(seen, seen.used, place), [stream.initial for stream in streams], dynamic, self.extent)

    def start(self, seen: Inspection, sensors: list[int], box: Box) -> None:
        """Cut both templates for sensors that have none."""
        if not self.extent.any():
            self.extent = self._extent(box)
        initial, dynamic = (self._remember(seen, sensors, box, slot) for slot in (INITIAL, DYNAMIC))
        for sensor, *memories in zip(sensors, initial, dynamic, dynamic, strict=True):
            stream = self.each[sensor]
            stream.initial, stream.dynamic, stream.earlier = memories
            stream.first_snapshot = stream.last_snapshot = Snapshot.of(seen.views[sensor], box)

    def update(self, seen: Inspection, box: Box, whole: bool) -> None:
        """Replace the dynamic template of each sensor in use, unless it has faded. `whole`: not cut by the frame."""
        paired = len(seen.used) == 2
        sensors = [s for s in seen.used if not paired or self.each[s].share >= FADED * self.each[s].usual_share]
        sensors = sensors or seen.used
        for sensor, memory in zip(sensors, self._remember(seen, sensors, box, DYNAMIC), strict=True):
            stream = self.each[sensor]
            stream.earlier, stream.dynamic = stream.dynamic, memory
            if paired:
                stream.usual_share = stream.share
            if whole:
                stream.last_snapshot = Snapshot.of(seen.views[sensor], box)

    def undo_update(self) -> None:
        for stream in self.each:
            stream.dynamic = stream.earlier

    def _remember(self, seen: Inspection, sensors: list[int], box: Box, slot: int) -> list[Memory]:
        templates = template_of(np.array(self._crops(seen, sensors, box)), self.config.template_size).copy()
        extents, slots = np.tile(self._extent(box), (len(sensors), 1)), np.full(len(sensors), slot, np.int64)
        return list(self.backend.remember(templates, extents, slots))

    def _crops(self, seen: Inspection, sensors: list[int], box: Box) -> list[Array]:
        return [seen.views[sensor].crop(self.window(box), self.config.search_size) for sensor in sensors]

    def _extent(self, box: Box) -> Array:
        return np.divide(box[2:], self.window(box)[2:]).astype(np.float32)
