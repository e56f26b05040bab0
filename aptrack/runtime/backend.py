"""What a tracker asks of whatever runs the network."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..boxes import Array
from ..model import APTrack

Memory = Any  # one encoded template, in whichever form its backend keeps it


class Query(NamedTuple):
    """One window searched for one target. Each list has an entry for each stream."""

    search: list[Array]
    initial: list[Memory]
    dynamic: list[Memory]
    extent: Array


class Backend(ABC):
    """Holds nothing of any target, and may be called from several threads."""

    name: str

    def __init__(self, model: APTrack) -> None:
        self.model, self.config = model, model.config

    @abstractmethod
    def remember(self, templates: Array, extent: Array, slot: Array) -> Sequence[Memory]:
        """Encode templates; see `APTrack.remember`."""

    @abstractmethod
    def search(self, queries: list[Query]) -> Sequence[Array]:
        """The (cells, 7) output of `SearchGraph` for each query. All have the same number of streams."""
