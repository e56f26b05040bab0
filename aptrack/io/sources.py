"""Streams of frames: image folders, videos, cameras and arrays. Colour comes out as RGB, at full bit depth."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import cv2
import numpy as np

from ..boxes import Array
from .files import visible_entries

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".npy", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
GREY_16_BIT = {b"Y1\x00\x10", b"\x10\x001Y", b"Y1\x00\x0e", b"Y1\x00\x0c", b"Y1\x00\x0a", b"Y16 ", b"b16g"}
AS_STORED = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
SMALL_VIDEO = 800 * 600  # pixels; up to here, a decoder's extra threads only get in the network's way
TIFF_BATCH_BYTES = 2**26  # every read walks through all the pages before it, so pages are read in batches


def read_image(path: Path) -> Array:
    try:
        if path.suffix.lower() == ".npy":
            return np.load(path)
        image = cv2.imdecode(np.fromfile(path, np.uint8), AS_STORED)
    except (ValueError, EOFError, cv2.error):
        image = None
    if image is None:
        raise ValueError(f"cannot read {path} as an image")
    return _as_rgb(image)


def _as_rgb(image: Array) -> Array:
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB) if image.ndim == 3 else image


@dataclass(frozen=True)
class Images:
    """One file a frame."""

    paths: tuple[Path, ...]
    fps = None

    @classmethod
    def in_folder(cls, folder: Path) -> "Images":
        paths = tuple(path for path in visible_entries(folder) if path.suffix.lower() in IMAGE_SUFFIXES)
        if not paths:
            raise ValueError(f"{folder} holds no images ({', '.join(sorted(IMAGE_SUFFIXES))})")
        return cls(paths)

    @property
    def length(self) -> int:
        return len(self.paths)

    def __iter__(self) -> Iterator[Array]:
        return map(read_image, self.paths)


@dataclass(frozen=True)
class Stack:
    """All frames in one file: a multi-page TIFF, or a .npy array with frames along its first axis."""

    path: Path
    fps = None

    @property
    def length(self) -> int:
        return len(self._array()) if self._is_array else cv2.imcount(str(self.path))

    @property
    def _is_array(self) -> bool:
        return self.path.suffix.lower() == ".npy"

    def _array(self) -> Array:
        return np.load(self.path, mmap_mode="r")

    def __iter__(self) -> Iterator[Array]:
        if self._is_array:
            yield from self._array()
            return
        page, batch, length = 0, 1, self.length
        while page < max(length, 1):
            read, images = cv2.imreadmulti(str(self.path), page, batch, flags=AS_STORED)
            if not read:
                raise ValueError(f"cannot read page {page} of {self.path}")
            yield from map(_as_rgb, images)
            page, batch = page + len(images), 1 + TIFF_BATCH_BYTES // images[0].nbytes


class Video:
    """A video file, a stream URL or a camera index. Its length is the container's estimate, if it has one."""

    def __init__(self, address: Path | str | int) -> None:
        self.address = address
        capture = self._open()
        self.fps = capture.get(cv2.CAP_PROP_FPS) or None
        count = int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
        self.length = count if count > 0 else None
        self._live = None if isinstance(address, Path) else capture  # a stream may not open twice
        small = capture.get(cv2.CAP_PROP_FRAME_WIDTH) * capture.get(cv2.CAP_PROP_FRAME_HEIGHT) <= SMALL_VIDEO
        self._settings = (cv2.CAP_PROP_N_THREADS, 1) if small and capture.getBackendName() == "FFMPEG" else ()

    def _open(self, settings: tuple[int, ...] = ()) -> cv2.VideoCapture:
        address = self.address if isinstance(self.address, int) else str(self.address)
        capture = cv2.VideoCapture(address, cv2.CAP_ANY, settings)
        if not capture.isOpened():
            raise ValueError(f"cannot open {self} as a video")
        pixel_format = int(capture.get(cv2.CAP_PROP_CODEC_PIXEL_FORMAT)) & 0xFFFFFFFF
        if pixel_format.to_bytes(4, "little") in GREY_16_BIT:
            capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)  # or it is crushed to 8 bits
        return capture

    def __str__(self) -> str:
        if isinstance(self.address, str):  # a URL may hold a password or a token
            scheme, _, rest = self.address.partition("://")
            return f"{scheme}://{rest.rpartition('@')[2].partition('?')[0]}"
        return f"camera {self.address}" if isinstance(self.address, int) else str(self.address)

    def __iter__(self) -> Iterator[Array]:
        capture = self._live or self._open(self._settings)
        count, seconds = 0, 0.0
        try:
            while (frame := capture.read())[0]:
                count, seconds = count + 1, capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                yield _as_rgb(frame[1])
        finally:
            capture.release()
        # OpenCV reports a damaged frame as the end. Lengths are estimates, so time has to fall short as well.
        if not count or (self.length and max(count, seconds * (self.fps or 0) + 1) < 0.97 * self.length - 1):
            raise ValueError(f"cannot read frame {count} of {self}; it is damaged or cut short")


Source = Images | Stack | Video


def open_source(name: str | Path) -> Source:
    """The frames that a folder, file, camera index or URL holds."""
    path = Path(name)
    if path.is_dir():
        return Images.in_folder(path)
    if path.is_file():
        return Stack(path) if path.suffix.lower() in {".npy", ".tif", ".tiff"} else Video(path)
    if str(name).isdecimal():
        return Video(int(str(name)))
    if "://" in str(name):
        return Video(str(name))
    raise FileNotFoundError(f"{name} does not exist; give a video, an image folder, a camera index or a URL")


def paired_frames(rgb: Source | None, x: Source | None) -> Iterator[tuple[Array | None, Array | None]]:
    """Both sensors' frames in step; an absent sensor gives None."""
    for index, (first, second) in enumerate(zip_longest(rgb or (), x or ())):
        if rgb and x and (first is None or second is None):
            short, long = ("RGB", "X") if first is None else ("X", "RGB")
            raise ValueError(f"the sources differ in length: {short} ends after {index} frames and {long} goes on")
        yield first, second
