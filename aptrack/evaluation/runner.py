"""Tracking through a benchmark: resumable, and shared out among processes."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ..datasets import Sequence
from ..distributed import Process
from ..io.files import write_text
from ..tracker import Tracker
from .benchmarks import Benchmark
from .scores import Run


def track_sequence(tracker: Tracker, sequence: Sequence, frames: range, bar: "tqdm[Any] | None" = None) -> Run:
    """Start at the first of `frames` that has the target, and follow it through the rest."""
    boxes, scores = np.full((len(frames), 4), np.nan), np.zeros(len(frames))
    start = int(sequence.visible[frames].argmax())
    try:
        for row, (rgb, x) in zip(range(len(frames)), sequence.read(frames), strict=True):
            if row == start:
                boxes[row], scores[row] = sequence.boxes[frames[row]], 1
                tracker.init(rgb, x, boxes[row])
            elif row > start:
                result = tracker.track(rgb, x)
                boxes[row], scores[row] = result.box, result.score
            if bar is not None:
                bar.update()
    except ValueError as error:
        raise ValueError(f"sequence {sequence.name}: {error}") from error
    return Run(frames, boxes, scores)


def run_benchmark(
    tracker: Tracker,
    benchmark: Benchmark,
    sequences: list[Sequence],
    out: Path,
    settings: dict[str, Any],
    process: Process,
) -> None:
    """Write the runs that `out` still lacks. `settings` is whatever would make them differ from those it has."""
    jobs = [(sequence, frames) for sequence in sequences for frames in benchmark.passes(sequence)]
    record = out / "settings.json"
    if record.exists():
        earlier = json.loads(record.read_bytes())
        if changed := [key for key in settings if earlier.get(key) != settings[key]]:
            raise ValueError(f"{out} holds results with other settings ({', '.join(changed)}); choose another folder")
    elif any(benchmark.path(out, *job).exists() or (out / f"{job[0].name}.txt").exists() for job in jobs):
        raise ValueError(f"{out} holds results from elsewhere; choose another folder, or score them with --results")
    process.wait_for_all()
    if not process.rank:
        write_text(record, json.dumps(settings, indent=2) + "\n")
    process.wait_for_all()

    # Dealt out longest first, so that the shares are about even.
    share = sorted(jobs, key=lambda job: -len(job[1]))[process.rank :: process.world]
    pending = [job for job in share if not benchmark.path(out, *job).exists()]
    total = sum(len(frames) for _, frames in pending)
    with tqdm(total=total, desc="tracking", unit="frame", position=process.local_rank, mininterval=1) as bar:
        for sequence, frames in pending:
            benchmark.write(out, sequence, track_sequence(tracker, sequence, frames, bar))
    process.wait_for_all()
