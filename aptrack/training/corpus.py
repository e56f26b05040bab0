"""An index of the training footage, from which frames are read on demand."""

import json
import re
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from tqdm import tqdm

from ..boxes import Array
from ..datasets import LAYOUTS, Sequence, read_dataset
from ..datasets.sequence import usable
from ..io.files import visible_entries
from ..io.sources import Images, Source, open_source, read_image
from .recipe import Recipe

MIN_SIDE = 8  # smaller objects in stills are not worth following


@dataclass(frozen=True)
class Shot:
    """The files of one moment."""

    rgb: Path | None
    x: Path | None
    mask: Path | None = None


@dataclass(frozen=True)
class Track:
    """One object in one or more shots."""

    shots: list[Shot]
    boxes: Array
    group: str  # tracks of a group tend to look alike
    instance: int = 0  # its number in the masks; 0 takes all that is masked
    weight: float = 1.0
    loose: bool = False
    gapless: bool = False  # every frame of a video, rather than a still or key frames

    @property
    def paired(self) -> bool:
        return bool(self.shots[0].rgb and self.shots[0].x)


@dataclass
class Corpus:
    clips: list[Track] = field(default_factory=list)
    stills: list[Track] = field(default_factory=list)
    unlabelled: dict[str, list[Shot]] = field(default_factory=dict)
    scenes: list[list[Shot]] = field(default_factory=list)  # everything, labelled or not, by collection


def read_corpus(data: list[str], recipe: Recipe, cache: Path) -> Corpus:
    """Index `layout=folder` datasets, and plain folders of clips (or of clips/, stills/ and unlabelled/)."""
    corpus = Corpus()
    for number, entry in enumerate(data):
        layout, _, folder = entry.partition("=")
        layout, root = (layout, Path(folder)) if layout in LAYOUTS and folder else ("clips", Path(entry))
        unpacked = cache / str(number)
        if (root / "clips").is_dir() or not (root / "stills").is_dir():
            sequences = read_dataset(root / "clips" if (root / "clips").is_dir() else root, layout)
            for sequence in tqdm(sequences, desc="reading clips", disable=None, leave=False):
                if not any(fnmatch(sequence.name, pattern) for pattern in recipe.hold_out):
                    loose = any(fnmatch(sequence.name, pattern) for pattern in recipe.loose_boxes)
                    _add_clip(corpus, sequence, loose, unpacked / "clips" / sequence.name)
        for collection in _folders(root / "stills"):
            _add_stills(corpus, collection)
        for clip in _folders(root / "unlabelled"):
            sources = {path.stem: path for path in visible_entries(clip)}
            rgb, x = (open_source(sources[name]) if name in sources else None for name in ("rgb", "x"))
            corpus.unlabelled[clip.name] = _shots(rgb, x, None, unpacked / "unlabelled" / clip.name)
            corpus.scenes.append(corpus.unlabelled[clip.name])
    return corpus


def _folders(parent: Path) -> list[Path]:
    return [path for path in visible_entries(parent) if path.is_dir()] if parent.is_dir() else []


def _add_clip(corpus: Corpus, sequence: Sequence, loose: bool, cache: Path) -> None:
    shots = _shots(sequence.rgb, sequence.x, sequence.masks, cache)
    if len(shots) != len(sequence):
        raise ValueError(f"sequence {sequence.name}: {len(sequence)} boxes but {len(shots)} readable frames")
    gapless = _is_gapless(shots)
    targets = [(sequence.boxes, sequence.visible), *((boxes, usable(boxes)) for boxes in sequence.other_targets)]
    for boxes, labelled in targets:
        visible = labelled & ~np.any([_covers(other, boxes) for other, _ in targets], axis=0)
        if visible.any():
            weight = (0.15 if loose else 1) * min(visible.sum() / 100, 1) ** 0.5 / len(targets) ** 0.5
            seen = [shot for shot, keep in zip(shots, visible, strict=True) if keep]
            corpus.clips.append(Track(seen, boxes[visible], sequence.name, weight=weight, loose=loose, gapless=gapless))
    if not loose:
        corpus.scenes.append(shots)


def _is_gapless(shots: list[Shot]) -> bool:
    """Judged by the numbers in the first two file names."""
    numbers = [int("0" + re.sub(r"\D", "", path.stem)) for shot in shots[:2] if (path := shot.rgb or shot.x)]
    return len(numbers) == 2 and numbers[1] - numbers[0] == 1


def _covers(front: Array, back: Array) -> Array:
    """In which frames one target hides much of another. Crowds are labelled straight through that."""
    ends = [boxes[:, :2] + boxes[:, 2:] for boxes in (front, back)]
    shared = (np.minimum(*ends) - np.maximum(front[:, :2], back[:, :2])).clip(0).prod(axis=1)
    return (ends[0][:, 1] > ends[1][:, 1]) & (shared > 0.5 * back[:, 2:].prod(axis=1))  # nearer feet are lower


def _shots(rgb: Source | None, x: Source | None, masks: Images | None, cache: Path) -> list[Shot]:
    columns = [_files(source, cache / name) for name, source in (("rgb", rgb), ("x", x), ("mask", masks))]
    lengths = {len(column) for column in columns if column}
    if len(lengths) != 1:
        raise ValueError(f"sequence {cache.name}: its sensors have {sorted(lengths)} frames")
    return [Shot(*(column[index] if column else None for column in columns)) for index in range(lengths.pop())]


def _files(source: Source | None, cache: Path) -> tuple[Path, ...]:
    """A file for each frame. Videos are unpacked once, because seeking in them is slow."""
    if source is None or isinstance(source, Images):
        return source.paths if source else ()
    if not (cache / ".complete").exists():
        cache.mkdir(parents=True, exist_ok=True)
        for index, frame in enumerate(source):
            if frame.dtype == np.uint8:
                Image.fromarray(frame).save(cache / f"{index}.jpg", quality=95)
            else:
                np.save(cache / f"{index}.npy", frame)
        (cache / ".complete").touch()
    return Images.in_folder(cache).paths


def _add_stills(corpus: Corpus, folder: Path) -> None:
    rgb, x, masks = (
        {path.stem: path for path in Images.in_folder(folder / name).paths} if (folder / name).is_dir() else {}
        for name in ("rgb", "x", "mask")
    )
    boxes = json.loads((folder / "boxes.json").read_bytes()) if (folder / "boxes.json").exists() else {}
    shots = {stem: Shot(rgb.get(stem), x.get(stem), masks.get(stem)) for stem in rgb or x}
    corpus.scenes.append(list(shots.values()))
    for stem, shot in shots.items():
        objects = dict(enumerate(boxes.get(stem, []), 1))
        if shot.mask:
            mask = read_mask(shot.mask)
            objects = {int(n): cv2.boundingRect((mask == n).view(np.uint8)) for n in np.unique(mask[mask > 0])}
        objects = {instance: box for instance, box in objects.items() if min(box[2:]) >= MIN_SIDE}
        group = f"{folder.name}/{stem.rpartition('_')[0]}"  # such as a category: Faces_0001
        for instance, box in objects.items():
            corpus.stills.append(Track([shot], np.array([box], float), group, instance, len(objects) ** -0.5))


def read_mask(path: Path) -> Array:
    """Instance numbers. Pillow keeps a palette image's indices, where OpenCV would give its colours."""
    with Image.open(path) as image:
        return np.asarray(image if len(image.getbands()) == 1 else image.convert("L"), np.uint8)


def read_frame(path: Path) -> Array:
    return np.atleast_3d(read_image(path))
