"""Follow one object through paired video: RGB with a thermal, depth or event sensor."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = [
    "Box",
    "CheckpointError",
    "Result",
    "Tracker",
    "events_to_frame",
    "fit_alignment",
    "slice_events",
    "track_many",
]

if TYPE_CHECKING:
    from .alignment import fit_alignment
    from .boxes import Box
    from .checkpoints import CheckpointError
    from .events import events_to_frame, slice_events
    from .tracker import Result, Tracker, track_many
else:
    _HOMES = {
        "Box": "boxes",
        "CheckpointError": "checkpoints",
        "events_to_frame": "events",
        "fit_alignment": "alignment",
        "slice_events": "events",
    }

    def __getattr__(name: str) -> object:
        # On demand, so that `aptrack --help` does not wait for torch.
        if name not in __all__:
            raise AttributeError(f"module 'aptrack' has no attribute {name!r}")
        return getattr(import_module(f".{_HOMES.get(name, 'tracker')}", __name__), name)

    def __dir__() -> list[str]:
        return sorted([*__all__, *globals()])
