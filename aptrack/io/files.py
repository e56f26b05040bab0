"""Listing and safely replacing files."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def visible_entries(folder: Path) -> list[Path]:
    """A folder's entries without hidden ones, in natural order: 2.png before 10.png."""

    def order(path: Path) -> tuple[list[str | float], str]:
        # A stem with a single dotted number is a timestamp, where 1.25 comes before 1.5.
        number = r"(\d+\.\d+|\d+)" if path.stem.count(".") == 1 else r"(\d+)"
        parts = re.split(number, path.name.casefold())
        return [
            (float(part) if "." in part else int(part)) if i % 2 else part for i, part in enumerate(parts)
        ], path.name

    return sorted((path for path in folder.iterdir() if not path.name.startswith(".")), key=order)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only once it is wholly written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
