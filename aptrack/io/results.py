"""Tracking results as text, written a frame at a time so that a stopped run keeps its rows."""

import json
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from .labels import format_row

if TYPE_CHECKING:
    from ..tracker import Result

SUFFIXES = (".txt", ".csv", ".jsonl")


class ResultWriter:
    """With no path, rows go to standard output. No file is touched until the first frame."""

    def __init__(self, path: Path | None, targets: int) -> None:
        self.format = path.suffix.lower() if path else ".txt" if targets == 1 else ".csv"
        if self.format not in SUFFIXES:
            raise ValueError(f"cannot write {path}; the name must end in {', '.join(SUFFIXES)}")
        self.paths = [path] if path else []
        if path and self.format == ".txt":  # its rows cannot say whose they are, so each target gets a file
            self.paths += [path.with_stem(f"{path.stem}_{number}") for number in range(2, targets + 1)]
        self._files: list[TextIO] = []
        self._stack = ExitStack()

    def write(self, frame: int, results: list["Result"]) -> None:
        if not self._files:
            self._files = [self._stack.enter_context(p.open("w", encoding="utf-8")) for p in self.paths] or [sys.stdout]
            if self.format == ".csv":
                print("frame,target,x,y,w,h,score,lost", file=self._files[0])
        for index, result in enumerate(results):
            self._files[index % len(self._files)].write(self._row(frame, index + 1, result) + "\n")
        for file in self._files:
            file.flush()

    def _row(self, frame: int, target: int, result: "Result") -> str:
        if self.format == ".txt":
            return format_row(result.box)
        if self.format == ".csv":
            return f"{frame},{target},{format_row(result.box)},{result.score:.3f},{int(result.lost)}"
        box = {key: round(value, 2) for key, value in result.box._asdict().items()}
        return json.dumps(
            {"frame": frame, "target": target, **box, "score": round(result.score, 3), "lost": result.lost}
        )

    def close(self) -> None:
        self._stack.close()
