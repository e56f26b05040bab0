"""The accuracy figures in the model card, from a folder of labelled clips.

python accuracy.py CLIPS [SECTION ...] [--weights FOLDER] [--backend torch]
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

from aptrack import Tracker
from aptrack.boxes import iou
from aptrack.datasets import read_dataset
from aptrack.events import render_polarity


def load(**options):
    return Tracker(arguments.weights, backend=arguments.backend, threads=arguments.threads, **options)


def run(clip, change=lambda frames, clip: frames, order=None, **options):
    """Each visible frame's IoU and score, and the share of template updates taken."""
    tracker, frames, indices = load(**options), change(clip.read(range(len(clip))), clip), np.arange(len(clip))
    if order:
        indices = order(indices)
        indices = indices[clip.visible[indices].argmax() :]
        frames = map(list(frames).__getitem__, indices)
    frames, truth, visible = iter(frames), clip.boxes[indices], clip.visible[indices]
    tracker.init(*next(frames), truth[0])
    rows = np.array([[*truth[0], 1]] + [[*(r := tracker.track(*pair)).box, r.score] for pair in frames])
    return iou(rows[:, :4], truth)[visible], rows[visible, 4], tracker.template_updates / ((len(truth) - 1) // 5)


def show(label, clips, *change, **options):
    runs = [run(clip, *change, **options) for clip in clips]
    aucs = [100 * (overlaps[:, None] > np.linspace(0, 1, 21)).mean() for overlaps, _, _ in runs]
    print(f"{label:44} {np.mean(aucs):5.1f}   {' '.join(f'{auc:.1f}' for auc in aucs)}", flush=True)
    return runs


def show_groups(label, **options):
    groups = {"RGB": rgb_only, "paired": paired, "X only": x_only}
    return [r for name, clips in groups.items() if clips for r in show(f"{name}, {label}", clips, **options)]


def each(function):
    return lambda frames, clip: (function(*pair) for pair in frames)


def default():
    overlaps, scores, updates = zip(*show_groups("default"), strict=True)
    confident = np.concatenate(overlaps)[np.concatenate(scores) > 0.65]
    print(f"above 0.65, IoU over 0.5: {(confident > 0.5).mean():.1%}; updates taken: {np.mean(updates):.1%}")


def starts():
    show_groups("backwards", order=lambda indices: indices[::-1])
    show_groups("from the middle", order=lambda indices: indices[len(indices) // 2 :])


def updates():
    show_groups("never updating", update_interval=0)


def plain():
    show_groups("redetect=False", redetect=False)


def bgr():
    show("RGB, passed as BGR", rgb_only, each(lambda rgb, x: (rgb[..., ::-1], None)))


def sensors():
    def blackout(sensor):
        def change(frames, clip):
            for index, pair in enumerate(frames):
                dark = len(clip) // 3 <= index < 2 * len(clip) // 3
                yield [frame * (not dark or which != sensor) for which, frame in enumerate(pair)]

        return change

    show("paired, RGB alone", paired, each(lambda rgb, x: (rgb, None)))
    show("paired, X black for the middle third", paired, blackout(1))
    show("paired, X alone", paired, each(lambda rgb, x: (None, x)))
    show("paired, RGB black for the middle third", paired, blackout(0))


def formats():
    def radiometric(x):
        values = (7000 + x[..., 0] * (2000 / 255)).astype(np.uint16)
        values[7::37, 5::29], values[19::41, 11::31] = 65535, 0
        return values

    thermal = [clip for clip in paired + x_only if clip.name.startswith("thermal")]
    depth = [clip for clip in paired if clip.name.startswith("depth")]
    for label, clips, convert in (
        ("thermal, 8-bit", thermal, lambda x: x),
        ("thermal, 7000 to 9000 with stuck pixels", thermal, radiometric),
        ("thermal, -20 to 30 degrees", thermal, lambda x: x[..., 0] * np.float32(50 / 255) - 20),
        ("thermal, 0 to 1", thermal, lambda x: x / np.float32(255)),
        ("depth, millimetres", depth, lambda x: x),
        ("depth, metres with NaN", depth, lambda x: np.where(x > 0, x / 1000, np.nan)),
        ("depth, metres with inf", depth, lambda x: np.where(x > 0, x / 1000, np.inf)),
    ):
        show(label, clips, each(lambda rgb, x, convert=convert: (rgb, convert(x))))


def events(light=0.02):
    def night(with_events):
        def change(frames, clip):
            before, rng = None, np.random.default_rng(0)
            for rgb, _ in frames:
                now = np.log(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) + np.float32(12))
                step = now - (np.roll(now, 1, axis=1) if before is None else before)
                dark = (light * rgb + 2 * rng.standard_normal(rgb.shape, np.float32)).clip(0, 255).astype(np.uint8)
                yield dark, render_polarity(np.sign(step).astype(np.int8) * (abs(step) > 0.2)) if with_events else None
                before = now

        return change

    show(f"RGB at {light:.1%} with noise", rgb_only, night(False))
    show(f"RGB at {light:.1%} with noise, simulated events", rgb_only, night(True))


def darker():
    events(0.005)


def recovery():
    """Ten frames of tracking and ten of black; then the target returns half the frame's width or height away."""
    tracker, delays, flagged = load(), [], []
    for clip in rgb_only + paired + x_only:
        frames = list(clip.read(range(len(clip))))
        for start, axis in ((0, 0), (len(clip) // 2, 1)):
            start, found = next(n for n in range(start, -1, -1) if clip.visible[n : n + 40].all()), np.inf
            for step, pair in enumerate(frames[start : start + 40]):
                # Rolled so that the target leaves at a quarter of the frame and returns at three quarters.
                truth, anchor = clip.boxes[start + step].copy(), clip.boxes[start + (9 if step < 20 else 20)]
                goal = clip.frame_size[axis] * (0.25 if step < 20 else 0.75)
                truth[axis] += (shift := round(goal - anchor[axis] - anchor[axis + 2] / 2))
                given = [f if f is None else np.roll(f, shift, 1 - axis) * (not 10 <= step < 20) for f in pair]
                if step == 0:
                    tracker.init(*given, truth)
                    continue
                result = tracker.track(*given)
                if 10 <= step < 20:
                    flagged.append(result.lost)
                if step >= 20 and not result.lost and iou(result.box, truth) > 0.5:
                    found = step - 19
                    break
            delays.append(found)
    print(f"lost on {np.mean(flagged):.0%} of black frames; frames to find it again: {delays}")
    print(f"found within 20 frames in {np.isfinite(delays).sum()} of {len(delays)} trials")


SECTIONS = {f.__name__: f for f in (default, starts, updates, plain, bgr, sensors, formats, events, darker, recovery)}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("clips", type=Path)
parser.add_argument("sections", nargs="*", default=list(SECTIONS), help=", ".join(SECTIONS))
parser.add_argument("--weights")
parser.add_argument("--backend", default="auto")
parser.add_argument("--threads", type=int)
arguments = parser.parse_args()
everything = read_dataset(arguments.clips, "clips")
rgb_only, x_only = [clip for clip in everything if not clip.x], [clip for clip in everything if not clip.rgb]
paired = [clip for clip in everything if clip.rgb and clip.x]
loaded = load()  # so that each clip's tracker shares it
for section in arguments.sections:
    SECTIONS[section]()
