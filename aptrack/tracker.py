"""The public interface."""

import copy
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import torch
from numpy.typing import ArrayLike

from .alignment import Rig, as_alignment
from .boxes import Array, Box
from .checkpoints import DEFAULT_WEIGHTS, load_model, read_card, save_model
from .frames import Frame, as_box, as_frame
from .runtime import Backend, make_backend
from .tracking.target import Options, Plan, Target

_default_backends: WeakValueDictionary[str, Backend] = WeakValueDictionary()


@dataclass(frozen=True)
class Result:
    """Where the target is in one frame."""

    box: Box
    """x, y, w, h in pixels. While the target is lost, where it was last seen."""
    score: float
    """The expected overlap (IoU) of the box with the target, 0 to 1."""
    lost: bool
    """Whether the target is hidden or gone."""

    @property
    def xyxy(self) -> tuple[float, float, float, float]:
        """Left, top, right and bottom."""
        return self.box.xyxy


class Tracker:
    """Follows one object through RGB frames, X frames (thermal, depth or events), or both.

    Args:
        weights: a checkpoint folder or Hugging Face repository; by default the weights that ship with aptrack.
        revision: the repository's branch, tag or commit.
        device: "cpu", "cuda" or "mps"; by default CUDA if there is one, else the CPU.
        backend: "torch", "onnxruntime" (int8, CPU), "cuda-graphs" (half precision), or "auto".
        threads: the most CPU cores that the network may use.
        bgr: whether colour arrays and tensors are in OpenCV's order.
        alignment: a homography from X to RGB pixels, for sensors that do not share a field of view.
        update_interval: frames between chances to replace the dynamic template; 0 never replaces it.
        update_threshold: the score above which such a chance is taken.
        redetect: whether to hold the box and search more widely while the target is lost.
    """

    def __init__(
        self,
        weights: str | os.PathLike[str] | None = None,
        *,
        revision: str | None = None,
        device: str | torch.device | None = None,
        backend: str = "auto",
        threads: int | None = None,
        bgr: bool = False,
        alignment: ArrayLike | None = None,
        update_interval: int = 5,
        update_threshold: float = 0.65,
        redetect: bool = True,
    ) -> None:
        if not isinstance(update_interval, Integral) or update_interval < 0:
            raise ValueError(f"update_interval is {update_interval!r}; pass a whole number of frames, or 0 for never")
        if not isinstance(update_threshold, Real) or not 0 <= update_threshold <= 1:
            raise ValueError(f"update_threshold is {update_threshold!r}; pass a score from 0 to 1")
        self._options: Options = Options(int(update_interval), float(update_threshold), redetect)
        self._bgr: bool = bgr
        self._alignment: Array | None = None if alignment is None else as_alignment(alignment)
        self._target: Target | None = None

        source, key = DEFAULT_WEIGHTS if weights is None else weights, repr((device, backend, threads))
        shared = _default_backends.get(key) if weights is None else None
        self._backend: Backend = shared or make_backend(load_model(source, revision), device, backend, threads)
        self._card: str = read_card(source, revision)
        if weights is None:
            _default_backends[key] = self._backend

    @classmethod
    def from_pretrained(cls, source: str | os.PathLike[str], revision: str | None = None, **options: Any) -> "Tracker":
        """Load a checkpoint folder or Hugging Face repository. Takes every option that `Tracker` takes."""
        return cls(source, revision=revision, **options)

    def save_pretrained(self, folder: str | os.PathLike[str]) -> None:
        """Write the weights as a self-contained folder, which needs no network and works as a Hub repository."""
        save_model(self._backend.model, Path(folder), self._card)

    def spawn(self) -> "Tracker":
        """A tracker for another target, with the same options, that shares this one's loaded model."""
        other = copy.copy(self)
        other._target = None
        return other

    @property
    def backend(self) -> str:
        """What runs the network."""
        return self._backend.name

    @property
    def template_updates(self) -> int:
        """How often the dynamic template has been replaced since `init`."""
        return self._target.updates if self._target else 0

    def init(self, rgb: Frame | None, x: Frame | None, box: ArrayLike) -> None:
        """Start following the target in `box` (x, y, w, h in pixels), forgetting any earlier one."""
        frames = self._read(rgb, x)
        rig = Rig(self._alignment).seeing(frames)
        self._target = Target(self._backend, self._options, rig, frames, as_box(box, *rig.bounds))

    def track(self, rgb: Frame | None, x: Frame | None = None) -> Result:
        """Find the target in the next frame. Either sensor may be None."""
        return _advance([self._plan(rgb, x)])[0]

    def _read(self, rgb: object, x: object) -> list[Array | None]:
        if rgb is None and x is None:
            raise ValueError("rgb and x are both None; pass a frame from at least one sensor")
        return [as_frame("rgb", rgb, self._bgr), as_frame("x", x, self._bgr)]

    def _plan(self, rgb: object, x: object) -> tuple[Target, Plan]:
        if self._target is None:
            raise ValueError("track was called before init; call init(rgb, x, box) first")
        frames = self._read(rgb, x)
        return self._target, self._target.plan(self._target.rig.seeing(frames), frames)


def track_many(
    trackers: Sequence[Tracker],
    rgb: Frame | Sequence[Frame | None] | None,
    x: Frame | Sequence[Frame | None] | None = None,
) -> list[Result]:
    """Advance several trackers at once, with the same boxes as separate `track` calls.

    `rgb` and `x` are each one frame for all the trackers, or a list with a frame for each (several cameras).
    If any input is refused, no tracker advances.
    """
    if not isinstance(trackers, Sequence) or not all(isinstance(tracker, Tracker) for tracker in trackers):
        raise TypeError(f"trackers is {trackers!r:.80}; pass a list of Tracker objects")
    if len(set(trackers)) < len(trackers):
        raise ValueError("trackers holds one tracker twice; give each target its own, from tracker.spawn()")
    columns = []
    for name, frames in (("rgb", rgb), ("x", x)):
        columns.append(frames if isinstance(frames, list | tuple) else [frames] * len(trackers))
        if len(columns[-1]) != len(trackers):
            raise ValueError(f"{name} has {len(columns[-1])} frames; pass one for all, or {len(trackers)}, one each")
    return _advance([tracker._plan(*frames) for tracker, *frames in zip(trackers, *columns, strict=True)])


def _advance(jobs: list[tuple[Target, Plan]]) -> list[Result]:
    batches = defaultdict(list)
    for target, plan in jobs:
        if plan.queries:
            batches[target.backend, len(plan.seen.used)].extend(plan.queries)
    answers = {key: iter(key[0].search(queries)) for key, queries in batches.items()}
    for target, plan in jobs:
        target.advance(plan, [next(answers[target.backend, len(plan.seen.used)]) for _ in plan.queries])
    return [Result(target.reported_box, target.score, target.lost) for target, _ in jobs]
