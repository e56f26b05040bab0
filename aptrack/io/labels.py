"""Text files with one row of numbers a frame."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ..boxes import Array, Box


def read_rows(path: Path) -> list[list[float]]:
    """Rows split on commas, semicolons or white space. Trailing blank lines are dropped; others give empty rows."""
    rows = []
    for number, line in enumerate(path.read_text(encoding="utf-8-sig", errors="replace").rstrip().splitlines(), 1):
        fields = line.strip().rstrip(",;")
        if fields.startswith("m"):  # a VOT mask: its bounds, then run lengths
            fields = ",".join(fields[1:].split(",")[:4])
        separator = ";" if ";" in fields else "," if "," in fields else None  # so a decimal comma is refused
        try:
            rows.append([float(field) for field in fields.split(separator)] if fields else [])
        except ValueError:
            raise ValueError(f"{path}, line {number}: expected numbers, found {line[:60]!r}") from None
    return rows


def read_boxes(path: Path) -> Array:
    """(frames, 4) boxes. A lone `nan` or VOT code (0, 1, 2) is no box; a four-corner polygon gives its bounds."""
    boxes = []
    for number, row in enumerate(read_rows(path), 1):
        if row and (np.isnan(row).all() or row in ([0], [1], [2])):
            row = [np.nan] * 4
        elif len(row) == 8:
            row = list(Box.bounding(np.reshape(row, (4, 2))))
        if len(row) != 4:
            raise ValueError(f"{path}, line {number}: expected x,y,w,h, found {len(row)} numbers")
        boxes.append(row)
    return np.array(boxes, float).reshape(-1, 4)


def read_values(path: Path) -> Array:
    """One number a frame. A blank line is 0, as in VOT's files."""
    return np.array([value for row in read_rows(path) for value in row or [0]])


def format_row(values: Iterable[float]) -> str:
    return ",".join(f"{value:.2f}" for value in values)
