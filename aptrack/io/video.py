"""Writing the video that shows a run."""

import math
import os
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import cv2

from ..boxes import Array


class Codec(NamedTuple):
    fourcc: str
    height: int  # of the picture, at most, unless the user chooses
    bits: float = 0  # a pixel and frame; 0 leaves the bit rate to OpenCV


CODECS = {
    # Browsers play VP8, but OpenCV's encoder is slow: its time grows with the picture and the bit rate.
    ".webm": Codec("VP80", 192, 0.043),
    ".mp4": Codec("mp4v", 720),
    ".avi": Codec("MJPG", 720),
}


class VideoWriter:
    """Encodes on its own thread, one picture behind. The file is not touched until the first picture."""

    def __init__(self, path: Path, fps: float | None, height: int | None = None) -> None:
        if path.suffix.lower() not in CODECS:
            raise ValueError(f"cannot write {path}; a video's name must end in {', '.join(CODECS)}")
        self.path, self.codec = path, CODECS[path.suffix.lower()]
        self.height = height or self.codec.height
        self.fps = round(fps, 2) if fps and 1 <= fps <= 240 else 30
        self._writer, self._thread = cv2.VideoWriter(), ThreadPoolExecutor(1)
        self._pending: Future[object] | None = None

    def write(self, picture: Array) -> None:
        if self._pending:
            self._pending.result()
        else:
            self._open((picture.shape[1], picture.shape[0]))
        self._pending = self._thread.submit(self._encode, picture)

    def _open(self, size: tuple[int, int]) -> None:
        fourcc = cv2.VideoWriter.fourcc(*self.codec.fourcc)
        rate = math.ceil(self.codec.bits * size[0] * size[1] * self.fps / 1000) * 1000  # VP8 counts whole kilobits
        settings = (cv2.VIDEOWRITER_PROP_BITRATE, rate) if rate else ()
        with _stderr_muted():  # for every WebM file, OpenCV prints that the codec is unsupported, and then uses it
            self._writer.open(str(self.path.absolute()), cv2.CAP_FFMPEG, fourcc, self.fps, size, settings)
        if not self._writer.isOpened():
            raise OSError(f"cannot write the video {self.path}")

    def _encode(self, picture: Array) -> None:
        if self._writer.write(cv2.cvtColor(picture, cv2.COLOR_RGB2BGR)) is False:
            raise OSError(f"cannot write the video {self.path}")

    def close(self) -> None:
        self._thread.shutdown()
        self._writer.release()
        if self._pending:
            self._pending.result()


@contextmanager
def _stderr_muted() -> Iterator[None]:
    saved, nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
        os.close(nowhere)
