"""The one sequence type that evaluation and training share."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..boxes import Array
from ..io.sources import Images, Source, paired_frames


@dataclass(frozen=True)
class Sequence:
    """Frames from one or two sensors, and one target's box in each."""

    name: str
    rgb: Source | None
    x: Source | None
    boxes: Array  # (frames, 4) as labelled: benchmarks have rules for odd rows, so those are kept
    x_boxes: Array | None = None  # the X camera's own labels
    present: Array | None = None  # the dataset's flags, where it has them
    anchors: Array | None = None  # VOT's starting frames: positive runs forwards, negative backwards
    other_targets: tuple[Array, ...] = ()
    masks: Images | None = None

    def __post_init__(self) -> None:
        labels = {"X boxes": self.x_boxes, "absence flags": self.present, "anchor values": self.anchors}
        labels |= {f"boxes of target {number}": boxes for number, boxes in enumerate(self.other_targets, 2)}
        counts = {name: len(rows) for name, rows in labels.items() if rows is not None}
        for name, source in (("RGB frames", self.rgb), ("X frames", self.x), ("masks", self.masks)):
            if source and source.length:
                counts[name] = source.length
        for name, count in counts.items():
            if count != len(self):
                raise ValueError(f"{len(self)} boxes but {count} {name}")
        if not self.visible.any():
            raise ValueError("the target is in no frame")

    def __len__(self) -> int:
        return len(self.boxes)

    def read(self, frames: range) -> Iterator[tuple[Array | None, Array | None]]:
        """Both sensors' frames. Only image folders can be read in part or backwards."""
        if frames == range(len(self)):
            return paired_frames(self.rgb, self.x)
        assert isinstance(self.rgb, Images) and isinstance(self.x, Images)
        return paired_frames(*(Images(tuple(source.paths[n] for n in frames)) for source in (self.rgb, self.x)))

    @cached_property
    def frame_size(self) -> tuple[int, int]:
        """Width and height of the frames that the boxes refer to."""
        height, width = next(iter(self.rgb or self.x or ())).shape[:2]
        return width, height

    @cached_property
    def visible(self) -> Array:
        """Whether each frame has a usable box."""
        return usable(self.boxes) if self.present is None else usable(self.boxes) & self.present


def usable(boxes: Array) -> Array:
    return np.isfinite(boxes.sum(axis=1)) & (boxes[:, 2] > 0) & (boxes[:, 3] > 0)
