"""One reader for each dataset's folders, as they unpack."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..io.files import visible_entries
from ..io.labels import read_boxes, read_values
from ..io.sources import Images, Source, open_source
from .sequence import Sequence

MAX_NESTING = 3  # archives wrap their sequences in a few levels of folders


def _clip(folder: Path) -> Sequence:
    entries = visible_entries(folder)

    def source(name: str) -> Source | None:
        found = [path for path in entries if path.stem == name and path.suffix not in {".txt", ".json"}]
        if len(found) > 1:
            raise ValueError(f"both {found[0].name} and {found[1].name} could be the {name} frames")
        return open_source(found[0]) if found else None

    rgb, x, x_labels = source("rgb"), source("x"), folder / "groundtruth_x.txt"
    if not (rgb or x):
        raise ValueError("no frames")
    return Sequence(
        folder.name,
        rgb,
        x,
        read_boxes(folder / "groundtruth.txt"),
        x_boxes=read_boxes(x_labels) if x_labels.exists() else None,
        other_targets=tuple(read_boxes(path) for path in entries if re.fullmatch(r"groundtruth_\d+\.txt", path.name)),
        masks=Images.in_folder(folder / "mask") if (folder / "mask").is_dir() else None,
    )


def _sensors(folder: Path, rgb: str, x: str) -> tuple[str, Images, Images]:
    return folder.name, Images.in_folder(folder / rgb), Images.in_folder(folder / x)


def _lasher(folder: Path) -> Sequence:
    labels = folder / "init.txt" if (folder / "init.txt").exists() else folder / "visible.txt"
    return Sequence(*_sensors(folder, "visible", "infrared"), read_boxes(labels))


def _rgbt234(folder: Path) -> Sequence:
    labels = read_boxes(folder / "visible.txt"), read_boxes(folder / "infrared.txt")
    return Sequence(*_sensors(folder, "visible", "infrared"), *labels)


def _gtot(folder: Path) -> Sequence:
    labels = read_boxes(folder / "groundTruth_v.txt"), read_boxes(folder / "groundTruth_i.txt")
    for corners in labels:
        corners[:, 2:] -= corners[:, :2]
    return Sequence(*_sensors(folder, "v", "i"), *labels)


def _visevent(folder: Path) -> Sequence:
    present = read_values(folder / "absent_label.txt") == 1  # despite the file's name
    return Sequence(
        *_sensors(folder, "vis_imgs", "event_imgs"), read_boxes(folder / "groundtruth.txt"), present=present
    )


def _depthtrack(folder: Path) -> Sequence:
    name, rgb, x = _sensors(folder, "color", "depth")
    boxes = read_boxes(folder / "groundtruth.txt")
    if name == "toy07_indoor_320":  # published with fewer labels than frames
        rgb, x = Images(rgb.paths[: len(boxes)]), Images(x.paths[: len(boxes)])
    return Sequence(name, rgb, x, boxes)


def _vot(folder: Path) -> Sequence:
    lines = (folder / "sequence").read_text(encoding="utf-8-sig").splitlines()
    metadata = {key.strip(): value.strip() for key, _, value in (line.partition("=") for line in lines)}
    patterns = metadata.get("channels.color"), metadata.get("channels.depth") or metadata.get("channels.ir")
    if not all(patterns):
        raise ValueError("its `sequence` file does not name channels.color and channels.depth")
    sensors = _sensors(folder, *(str(Path(str(pattern)).parent) for pattern in patterns))
    sequence = Sequence(*sensors, read_boxes(folder / "groundtruth.txt"))
    return replace(sequence, anchors=read_values(folder / "anchor.value"))


class Layout(NamedTuple):
    read: Callable[[Path], Sequence]
    markers: tuple[str, ...]  # any of these makes a folder a sequence
    expected: str


LAYOUTS = {
    "clips": Layout(
        _clip,
        ("groundtruth.txt", "rgb.mp4", "x.mp4"),
        "groundtruth.txt, with rgb and/or x as a video (rgb.mp4) or an image folder (rgb/)",
    ),
    "lasher": Layout(_lasher, ("visible", "infrared"), "visible/, infrared/ and init.txt"),
    "rgbt234": Layout(_rgbt234, ("visible", "infrared"), "visible/, infrared/, visible.txt and infrared.txt"),
    "gtot": Layout(_gtot, ("v", "i"), "v/, i/, groundTruth_v.txt and groundTruth_i.txt"),
    "visevent": Layout(
        _visevent, ("vis_imgs", "event_imgs"), "vis_imgs/, event_imgs/, groundtruth.txt and absent_label.txt"
    ),
    "depthtrack": Layout(_depthtrack, ("color", "depth"), "color/, depth/ and groundtruth.txt"),
    "vot-rgbd2022": Layout(_vot, ("sequence", "color"), "sequence, color/, depth/, groundtruth.txt and anchor.value"),
}


def read_dataset(root: Path, layout: str) -> list[Sequence]:
    """Every sequence under `root`, which may itself be one."""
    if layout not in LAYOUTS:
        raise ValueError(f"unknown dataset {layout!r}; choose from {', '.join(LAYOUTS)}")
    read, markers, expected = LAYOUTS[layout]
    expected = f"a {layout} sequence is a folder with {expected}"

    def folders(folder: Path, depth: int) -> Iterator[Path]:
        if any((folder / marker).exists() for marker in markers):
            yield folder
        elif depth < MAX_NESTING and folder.is_dir() and folder.name != "__MACOSX":
            for child in visible_entries(folder):
                yield from folders(child, depth + 1)

    sequences: dict[str, Sequence] = {}
    for folder in folders(root.resolve(), 0):
        if folder.name in sequences:
            raise ValueError(f"two sequences under {root} are named {folder.name}; give the folder of one split")
        try:
            sequences[folder.name] = read(folder)
        except (OSError, ValueError) as error:
            raise ValueError(f"sequence {folder.name}: {error}; {expected}") from error
    if not sequences:
        raise ValueError(f"no sequences under {root}; {expected}")
    return list(sequences.values())
