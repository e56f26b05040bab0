"""`aptrack train`."""

from argparse import Namespace

import cv2

from ..distributed import join_processes
from ..runtime import choose_device
from ..training.loop import train
from ..training.recipe import Recipe


def run(arguments: Namespace) -> None:
    recipe = Recipe.load(arguments.recipe, arguments.set)
    cv2.setNumThreads(0)  # crops are too small to share out, and the loader forks
    with join_processes(choose_device(arguments.device)) as process:
        workers = 8 * (process.device.type == "cuda") if arguments.workers is None else arguments.workers
        train(recipe, arguments.data, arguments.out, process, workers)
    if not process.rank:
        print(f"Weights are in {arguments.out}; load them with Tracker.from_pretrained or --weights.")
