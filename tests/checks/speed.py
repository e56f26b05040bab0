"""The speed ratios in docs/speed.md, on two threads of a quiet machine. Each is timed in turns with its reference.

    python speed.py CLIP [SECTION ...] [--yardstick FILE]

CLIP is a 640x480 clip with rgb.mp4 and x.mp4. FILE defines `yardstick_seconds()`.
"""

import argparse
import contextlib
import io
import itertools
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import torch

from aptrack import Tracker, events_to_frame, slice_events, track_many
from aptrack.cli import main
from aptrack.datasets import read_dataset


def seconds(tracker, pairs, box, targets=1):
    """The mean time a frame, template updates included."""
    trackers = [tracker.spawn() for _ in range(targets)]
    for each in trackers:
        each.init(*pairs[0], box)
    start = time.perf_counter()
    for pair in pairs[1:]:
        track_many(trackers, *pair)
    return (time.perf_counter() - start) / (len(pairs) - 1)


def ratio(label, measure, reference, rounds=5):
    times = np.array([(measure(), reference()) for _ in range(rounds)])
    ours, theirs = 1e3 * np.median(times, axis=0)
    print(f"{label:48} {ours:6.1f} ms / {theirs:6.1f} ms = {np.median(times[:, 0] / times[:, 1]):.3f}", flush=True)


def usual(backend="onnxruntime", count=31):
    return seconds(trackers[backend], frames[:count], clip.boxes[0])


def yardstick():
    reference = runpy.run_path(arguments.yardstick)["yardstick_seconds"]
    for backend in trackers:
        ratio(f"{backend} / yardstick", lambda name=backend: usual(name, len(frames)), lambda: reference(10))


def inputs():
    large = [[cv2.resize(frame, (3840, 2160)) for frame in pair] for pair in frames[:16]]
    deep = [(rgb, 500 + 20 * x[..., 0].astype(np.uint16)) for rgb, x in frames[:31]]
    elsewhere = np.indices((480, 640)).sum(axis=0).astype(np.uint8)  # stripes
    for label, pairs, box in (
        ("4K", large, clip.boxes[0] * (6, 4.5, 6, 4.5)),
        ("16-bit X", deep, clip.boxes[0]),
        ("target fills the frame", frames[:31], (0, 0, 640, 480)),
        ("lost", frames[:1] + [(elsewhere, elsewhere)] * 30, clip.boxes[0]),
    ):
        ratio(f"{label} / usual", lambda p=pairs, b=box: seconds(trackers["onnxruntime"], p, b), usual, 3)


def targets():
    for name, tracker in trackers.items():
        together = lambda tracker=tracker: seconds(tracker, frames[:11], clip.boxes[0], 8)  # noqa: E731
        ratio(f"{name}, 8 targets / 8 single runs", together, lambda name=name: 8 * usual(name, 11), 3)


def command_line():
    box = ",".join(map(str, clip.boxes[0]))

    def run(video):
        start = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()):
            sources = str(clip.rgb.address), str(clip.x.address)
            assert main(["track", *sources, "--box", box, "--threads", "2", "--device", "cpu", "--video", video]) == 0
        return (time.perf_counter() - start) / len(clip)

    with tempfile.TemporaryDirectory() as folder:
        for kind in ("webm", "mp4"):
            ratio(
                f"API / track --video .{kind}", lambda: usual(count=len(frames)), lambda k=kind: run(f"{folder}/v.{k}")
            )


def events():
    rng, stream = np.random.default_rng(0), np.zeros(10**7, [("x", "u2"), ("y", "u2"), ("p", "i2"), ("t", "i8")])
    stream["x"], stream["y"], stream["p"] = (rng.integers(0, limit, len(stream)) for limit in (640, 480, 2))
    stream["t"] = np.arange(len(stream)) // 10
    start = time.perf_counter()
    for window in slice_events(stream, np.linspace(0, 10**6, 31)[1:]):
        events_to_frame(window, 640, 480)
    print(f"events: {10 / (time.perf_counter() - start):.0f} million a second")


def soak(length=10_000):
    """Time and resident memory by the thousand frames (Linux), with one sensor, through each interface."""

    def report(label, rows, process):
        marks = []
        for index, _ in enumerate(rows, 1):
            if index % (length // 10) == 0 or index == 1:
                stat = Path(f"/proc/{process}/stat").read_text().split()
                marks.append(((int(stat[13]) + int(stat[14])) / 100, int(stat[23]) * 4096 / 1e6))
        cpu, memory = np.transpose(marks)
        print(label, "CPU ms a frame:", (np.diff(cpu) * 1e4 / length).round(1), "MB:", memory[1:].round(), flush=True)

    order = list(itertools.islice(itertools.cycle([*range(len(frames)), *range(len(frames))[::-1]]), length + 50))
    tracker = Tracker(device="cpu", threads=1)
    tracker.init(None, frames[0][1], clip.boxes[0])
    report("API", (tracker.track(None, frames[index][1]) for index in order[:length]), "self")
    with tempfile.TemporaryDirectory() as folder:
        for number, index in enumerate(order):
            if number < len(frames):
                cv2.imwrite(f"{folder}/{number}.bmp", frames[index][1])
            else:
                Path(folder, f"{number}.bmp").symlink_to(f"{index}.bmp")
        options = "--box", ",".join(map(str, clip.boxes[0])), "--threads", "1", "--video", f"{folder}/v.mp4"
        with subprocess.Popen(
            [sys.executable, "-m", "aptrack", "track", "-", folder, *options], stdout=subprocess.PIPE
        ) as run:
            report("command line", run.stdout, run.pid)


SECTIONS = {f.__name__: f for f in (yardstick, inputs, targets, command_line, events, soak)}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("clip", type=Path)
parser.add_argument("sections", nargs="*", default=list(SECTIONS)[1:], help=", ".join(SECTIONS))
parser.add_argument("--yardstick", metavar="FILE")
arguments = parser.parse_args()
torch.set_num_threads(2)
[clip] = read_dataset(arguments.clip, "clips")
frames = list(clip.read(range(len(clip))))
trackers = {name: Tracker(device="cpu", threads=2, backend=name) for name in ("onnxruntime", "torch")}
also_loaded = Tracker(device="cpu", threads=2)  # the command line's, so that its loading is not timed
for section in ["yardstick"] * bool(arguments.yardstick) + arguments.sections:
    SECTIONS[section]()
