"""`aptrack bench`. Each backend is timed in a fresh process, so that start-up and memory are its own."""

import sys
import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

from .arguments import tracker_options

COLUMNS = ("backend", "targets", "median", "p99", "fps", "crop", "network", "decode", "start-up", "peak MB")


def run(arguments: Namespace) -> None:
    if arguments.frames < 1:
        raise ValueError(f"--frames is {arguments.frames}; pass 1 or more")
    options = tracker_options(arguments)
    print("Milliseconds a frame, both streams, template updates included. Start-up is seconds from torch to first box.")
    print("".join(f"{column:>12}" for column in COLUMNS))
    for backend in _apart(_prepare, options):
        for targets in (1, 8):
            row = _apart(_measure, options | {"backend": backend}, targets, arguments.clip, arguments.frames)
            print(f"{backend:>12}{targets:>12}" + "".join(f"{value:12.1f}" for value in row), flush=True)


def _apart(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _prepare(options: dict[str, Any]) -> list[str]:
    """Fill the caches, and name the backends to time."""
    from ..runtime import available_backends, choose_device
    from ..tracker import Tracker

    chosen = Tracker(**options).backend
    return [chosen] if "backend" in options else available_backends(choose_device(options.get("device")))


def _measure(options: dict[str, Any], targets: int, clip: Path | None, length: int) -> list[float]:
    import torch  # noqa: F401 (start-up is counted from here)

    start = time.perf_counter()
    from ..tracker import Tracker, track_many

    first = Tracker(**options)
    start_up = time.perf_counter() - start
    box, frames = _footage(clip, length + 2)
    trackers, opening = [first, *(first.spawn() for _ in range(targets - 1))], [*islice(frames, 2)]
    start = time.perf_counter()
    for tracker in trackers:
        tracker.init(opening[0][0], opening[0][1], box)
    track_many(trackers, *opening[-1])
    start_up += time.perf_counter() - start

    spent: defaultdict[str, float] = defaultdict(float)
    for owner, method, part in [
        *((tracker, "_plan", "crop") for tracker in trackers),
        *((first._backend, method, "network") for method in ("search", "remember")),
    ]:
        setattr(owner, method, _timed(getattr(owner, method), spent, part))
    times = []
    for frame in frames:
        start = time.perf_counter()
        track_many(trackers, *frame)
        times.append(1e3 * (time.perf_counter() - start))
    mean = float(np.mean(times))
    crop, network = (1e3 * spent[part] / len(times) for part in ("crop", "network"))
    return [
        *np.percentile(times, [50, 99]),
        1e3 / mean,
        crop,
        network,
        mean - crop - network,
        start_up,
        _peak_megabytes(),
    ]


def _footage(clip: Path | None, length: int) -> tuple[Any, Iterator[Any]]:
    from ..datasets import read_dataset
    from ..synthetic import SyntheticScene

    if clip is None:
        scene = SyntheticScene(length, failures=False)
        return scene.box(0), iter(scene)
    sequence = read_dataset(clip, "clips")[0]
    start = int(sequence.visible.argmax())
    return sequence.boxes[start], islice(sequence.read(range(len(sequence))), start, start + length)


def _timed(function: Callable[..., Any], spent: dict[str, float], part: str) -> Callable[..., Any]:
    def timed(*arguments: Any) -> Any:
        start = time.perf_counter()
        result = function(*arguments)
        spent[part] += time.perf_counter() - start
        return result

    return timed


def _peak_megabytes() -> float:
    if sys.platform == "win32":
        return float("nan")
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
