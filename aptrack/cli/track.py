"""`aptrack track`."""

import os
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path

import cv2
from numpy.typing import ArrayLike
from PIL import Image
from tqdm import tqdm

from ..alignment import Rig, as_alignment
from ..boxes import Array
from ..frames import as_box, as_frame
from ..io.drawing import side_by_side, with_grid
from ..io.labels import read_rows
from ..io.results import ResultWriter
from ..io.sources import Images, Source, Video, open_source, paired_frames
from ..io.video import VideoWriter
from ..tracker import Result, Tracker, track_many
from .arguments import tracker_options

Pair = tuple[Array | None, Array | None]


def run(arguments: Namespace) -> None:
    rgb, x = (None if name == "-" else open_source(name) for name in (arguments.rgb, arguments.x))
    sources = [source for source in (rgb, x) if source]
    if not sources:
        raise ValueError("RGB and X are both -; give at least one sensor")
    if rgb and x and rgb.length != x.length and not any(isinstance(source, Video) for source in sources):
        raise ValueError(f"the sources differ in length: RGB has {rgb.length} frames and X has {x.length}")
    if not arguments.box:
        grid = _write_grid(sources[0])
        raise ValueError(f"no --box: read the target's left, top, width and height off {grid} and pass --box x,y,w,h")

    alignment = as_alignment(read_rows(arguments.alignment)) if arguments.alignment else None
    rows = ResultWriter(arguments.out, len(arguments.box))
    fps = sources[0].fps or sources[-1].fps
    video = VideoWriter(arguments.video, fps, arguments.video_height) if arguments.video else None
    inputs = [Path(name) for name in (arguments.rgb, arguments.x, arguments.alignment) if name]
    inputs += [path for source in sources if isinstance(source, Images) for path in source.paths]
    for output in [*rows.paths, *([video.path] if video else [])]:
        check_output(output, inputs)

    tracker = Tracker(alignment=alignment, **tracker_options(arguments))
    with closing(rows), tqdm(paired_frames(rgb, x), total=sources[0].length, unit="frame", disable=None) as frames:
        for index, results in enumerate(follow(tracker, frames, arguments.box, video, alignment)):
            rows.write(index, results)


def follow(
    tracker: Tracker,
    frames: Iterable[Pair],
    boxes: Sequence[ArrayLike],
    video: VideoWriter | None,
    alignment: Array | None = None,
) -> Iterator[list[Result]]:
    """Every frame's results, the first included, drawn into `video` as they come."""
    trackers, rig = [tracker.spawn() for _ in boxes], Rig(alignment)
    with ExitStack() as stack:
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(1)  # OpenCV's jobs are short, and its pool only takes cores from the network
        if video:
            stack.enter_context(closing(video))
        for index, (rgb, x) in enumerate(frames):
            try:
                arrays = [as_frame("rgb", rgb), as_frame("x", x)]
                rig = rig.seeing(arrays)
                if index:
                    results = track_many(trackers, rgb, x)
                else:
                    for each, box in zip(trackers, boxes, strict=True):
                        each.init(rgb, x, box)
                    results = [Result(as_box(box, *rig.bounds), 1.0, False) for box in boxes]
            except ValueError as error:
                raise ValueError(f"frame {index}: {error}".replace("alignment=", "--alignment")) from error
            if video:
                video.write(side_by_side(arrays, rig, results, video.height))
            yield results


def check_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse now, before any file is touched, what would fail later or destroy an input."""
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise ValueError(f"{path} is one of the inputs; choose another name for the output")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}")
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise PermissionError(f"cannot write {path}: it is a folder or read-only")


def _write_grid(source: Source) -> Path:
    frame = as_frame("the first frame", next(iter(source)))
    assert frame is not None
    # Among the frames, a visible picture would become one of them.
    among_frames = isinstance(source, Images) and source.paths[0].parent.samefile(".")
    names = (Path(f"{'.' * among_frames}first_frame{f'_{n}' * (n > 1)}.png") for n in count(1))
    path = next(name for name in names if not name.exists())
    Image.fromarray(with_grid(frame)).save(path)
    return path
