"""What goes into a metric and what comes out."""

from dataclasses import dataclass
from typing import NamedTuple

from ..boxes import Array


class Run(NamedTuple):
    """One pass of a tracker over some of a sequence's frames."""

    frames: range
    boxes: Array  # NaN where there is none
    scores: Array


class Curve(NamedTuple):
    x: Array
    y: Array
    x_label: str
    y_label: str


@dataclass(frozen=True)
class Scores:
    """All as fractions; reports turn them into percent."""

    values: dict[str, float]
    curves: dict[str, Curve]
