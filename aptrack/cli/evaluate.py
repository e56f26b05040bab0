"""`aptrack eval`."""

from argparse import Namespace
from dataclasses import asdict

from .. import __version__
from ..datasets import Sequence, read_dataset
from ..evaluation.benchmarks import BENCHMARKS
from ..evaluation.report import report
from .arguments import tracker_options


def run(arguments: Namespace) -> None:
    sequences = read_dataset(arguments.root, arguments.dataset)
    if arguments.results or _track(arguments, sequences):
        print(report(BENCHMARKS[arguments.dataset], sequences, arguments.results or [arguments.out], arguments.out))


def _track(arguments: Namespace, sequences: list[Sequence]) -> bool:
    """Do this process's share. True for the process that reports."""
    from ..checkpoints import DEFAULT_WEIGHTS, fingerprint, load_model  # scoring alone needs no torch
    from ..distributed import join_processes
    from ..evaluation.runner import run_benchmark
    from ..runtime import choose_device
    from ..tracker import Tracker

    options = tracker_options(arguments)
    with join_processes(choose_device(arguments.device, arguments.backend)) as process:
        options["device"] = process.device
        tracker = Tracker(**options)
        settings = {
            "aptrack": __version__,
            "dataset": arguments.dataset,
            "root": str(arguments.root.resolve()),
            "weights": fingerprint(load_model(arguments.weights or DEFAULT_WEIGHTS, arguments.revision)),
            "backend": tracker.backend,
            "device": process.device.type,
            **asdict(tracker._options),
        }
        run_benchmark(tracker, BENCHMARKS[arguments.dataset], sequences, arguments.out, settings, process)
    return process.rank == 0
