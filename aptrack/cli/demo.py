"""`aptrack demo`."""

from argparse import Namespace

from tqdm import tqdm

from ..boxes import iou
from ..io.video import VideoWriter
from ..synthetic import SyntheticScene
from ..tracker import Tracker
from .arguments import tracker_options
from .track import check_output, follow


def run(arguments: Namespace) -> None:
    video, scene = VideoWriter(arguments.video, fps=30, height=360), SyntheticScene()
    check_output(video.path)
    tracker = Tracker(**tracker_options(arguments))
    frames = tqdm(scene, total=scene.length, unit="frame", disable=None)
    boxes = [results[0].box for results in follow(tracker, frames, [scene.box(0)], video)]
    overlaps = iou(boxes, [scene.box(index) for index in range(scene.length)])[1:]
    print(
        f"Tracked {scene.length} generated frames ({tracker.backend}), through smoke and then a failed thermal sensor."
    )
    print(f"Mean overlap (IoU) with the true box: {overlaps.mean():.2f}; lowest: {overlaps.min():.2f}")
    print(f"Video: {video.path}")
