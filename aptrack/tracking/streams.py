"""One sensor's templates and health."""

from dataclasses import dataclass

from ..runtime.backend import Memory
from .recovery import Snapshot
from .views import Region, View

FROZEN_AFTER = 3  # repeats of a frame; a 9 Hz thermal camera beside 30 Hz video makes up to three


@dataclass
class Stream:
    initial: Memory = None
    dynamic: Memory = None
    share: float = 0.5  # of the evidence, when both streams last ran
    usual_share: float | None = None  # the same when the dynamic template was cut
    first_snapshot: Snapshot | None = None
    last_snapshot: Snapshot | None = None
    watched: tuple[Region, bytes] | None = None  # pixels around the target in the frame before
    repeats: int = 0

    def repeats_with(self, view: View) -> int:
        """How many times in a row the surroundings of the target have not changed, this frame included."""
        return self.repeats + 1 if self.watched and view.frame[self.watched[0]].tobytes() == self.watched[1] else 0

    def watch(self, view: View, region: Region) -> None:
        self.repeats = self.repeats_with(view)
        self.watched = region, view.frame[region].tobytes()

    @property
    def faded(self) -> bool:
        """Whether it has stopped telling much, so that a template cut now would be darkness or smoke."""
        return self.usual_share is not None and self.share < 0.5 * self.usual_share
