"""Each benchmark's protocol: which runs it needs, where their files go, and how they are scored."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..datasets import Sequence
from ..io.files import write_text
from ..io.labels import format_row, read_boxes, read_values
from . import one_pass, vot
from .scores import Run, Scores

STARTED = "1"  # VOT's mark for the frame that a run was initialised on


@dataclass(frozen=True)
class Benchmark:
    score: Callable[[one_pass.Results], Scores]
    experiment: str | None = None  # the VOT toolkit's name for it
    anchored: bool = False

    def passes(self, sequence: Sequence) -> list[range]:
        """The frames of each run, in order."""
        if not self.anchored:
            return [range(len(sequence))]
        anchors = np.asarray(sequence.anchors)
        if not anchors.any():
            raise ValueError(f"sequence {sequence.name} has no anchors in its anchor.value")
        return [range(n, len(sequence)) if anchors[n] > 0 else range(n, -1, -1) for n in np.flatnonzero(anchors)]

    def path(self, folder: Path, sequence: Sequence, frames: range) -> Path:
        """The file whose presence means that a run is complete."""
        if not self.experiment:
            return folder / f"{sequence.name}.txt"
        number = f"{frames.start:08d}" if self.anchored else "001"
        return folder / self.experiment / sequence.name / f"{sequence.name}_{number}.txt"

    def write(self, folder: Path, sequence: Sequence, run: Run) -> None:
        rows = [format_row(box) for box in np.nan_to_num(run.boxes)]
        if run.frames == range(len(sequence)):
            write_text(folder / f"{sequence.name}.txt", "\n".join(rows) + "\n")
        if self.experiment:
            path = self.path(folder, sequence, run.frames)
            write_text(_confidence_path(path), "".join(["\n", *(f"{score:.6f}\n" for score in run.scores[1:])]))
            write_text(path, "\n".join([STARTED, *rows[1:]]) + "\n")

    def read(self, folder: Path, sequence: Sequence, frames: range) -> Run:
        path, plain = self.path(folder, sequence, frames), folder / f"{sequence.name}.txt"
        if not path.exists() and not self.anchored and plain.exists():
            path = plain
        if not path.exists():
            raise FileNotFoundError(f"sequence {sequence.name} has no results: {path} is missing")
        boxes, late = read_boxes(path), int(sequence.visible.argmax())
        if not self.anchored and len(boxes) == len(frames) - late:  # some trackers skip leading absent frames
            boxes = np.vstack([np.full((late, 4), np.nan), boxes])
        if len(boxes) != len(frames):
            raise ValueError(f"sequence {sequence.name}: {path} has {len(boxes)} rows for {len(frames)} frames")
        scores = np.ones(len(boxes))
        if _confidence_path(path).exists():
            scores = read_values(_confidence_path(path))
            if len(scores) != len(boxes) and self.experiment and not self.anchored:
                raise ValueError(f"{_confidence_path(path)} has {len(scores)} rows for {len(boxes)} frames")
        return Run(frames, boxes, np.nan_to_num(scores))

    def results(self, folder: Path, sequences: list[Sequence]) -> one_pass.Results:
        return [(s, [self.read(folder, s, frames) for frames in self.passes(s)]) for s in sequences]


def _confidence_path(path: Path) -> Path:
    return path.with_name(f"{path.stem}_confidence.value")


BENCHMARKS = {
    "clips": Benchmark(one_pass.score_clips),
    "lasher": Benchmark(one_pass.score_lasher),
    "rgbt234": Benchmark(one_pass.score_rgbt234),
    "gtot": Benchmark(one_pass.score_gtot),
    "visevent": Benchmark(one_pass.score_visevent),
    "depthtrack": Benchmark(vot.score_long_term, "rgbd-unsupervised"),
    "vot-rgbd2022": Benchmark(vot.score_anchors, "baseline", anchored=True),
}
