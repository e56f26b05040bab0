"""Pictures for people: both sensors side by side with the boxes, and a coordinate grid."""

import math
from typing import TYPE_CHECKING

import cv2
import numpy as np

from ..alignment import Rig
from ..boxes import Array, transform
from ..crops import CORNERS, stretch, window_matrix

if TYPE_CHECKING:
    from ..tracker import Result

COLOURS = [(60, 255, 60), (255, 220, 0), (0, 220, 255), (255, 100, 255), (255, 150, 40)]
LOST = (255, 60, 60)


def side_by_side(frames: list[Array | None], rig: Rig, results: list["Result"], max_height: int) -> Array:
    """An RGB picture with a panel for each sensor that gave a frame."""
    height = min(max_height, rig.bounds[1]) // 2 * 2  # codecs want even sides
    panels = []
    for sensor, frame in enumerate(frames):
        if frame is None:
            continue
        panel = _viewable(frame, (2 * max(1, round(height * frame.shape[1] / frame.shape[0] / 2)), height))
        to_panel = np.diag([*np.divide(panel.shape[1::-1], frame.shape[1::-1]), 1]) @ rig.to_sensor(sensor)
        for number, result in enumerate(results):
            colour = LOST if result.lost else COLOURS[number % len(COLOURS)]
            corners = transform(to_panel @ window_matrix(result.box), CORNERS).round().astype(np.int32)
            cv2.polylines(panel, [corners], True, colour, 2)
            text = f"{'lost ' * result.lost}{result.score:.2f}"
            _label(panel, text, (int(corners[0, 0]), max(int(corners[0, 1]) - 6, 14)), colour)
        _label(panel, ("RGB", "X")[sensor], (8, height - 8), (255, 255, 255))
        panels.append(panel)
    return cv2.hconcat(panels)


def with_grid(frame: Array) -> Array:
    """The frame at its own size, ruled and numbered so that a box can be read off it."""
    height, width = frame.shape[:2]
    picture, scale = _viewable(frame, (width, height)), max(1, width / 1280)
    spacing = 50 * math.ceil(max(width, height) / 800)
    ruled = picture.copy()
    ruled[::spacing] = ruled[:, ::spacing] = COLOURS[1]
    picture = cv2.addWeighted(picture, 0.3, ruled, 0.7, 0)
    for x in range(0, width, spacing):
        _label(picture, str(x), (x + 3, round(14 * scale)), COLOURS[1], scale)
    for y in range(spacing, height, spacing):
        _label(picture, str(y), (3, y - 3), COLOURS[1], scale)
    return picture


def _viewable(frame: Array, size: tuple[int, int]) -> Array:
    """8-bit pictures are shown as they are, so that darkness looks dark; raw readings are stretched."""
    if frame.dtype != np.uint8:
        step = max(1, len(frame) // size[1])
        frame = stretch(frame[::step, ::step])
    picture = cv2.resize(frame, size)
    return picture if picture.ndim == 3 else cv2.cvtColor(picture, cv2.COLOR_GRAY2RGB)


def _label(picture: Array, text: str, origin: tuple[int, int], colour: tuple[int, int, int], scale: float = 1) -> None:
    (width, height), below = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.45 * scale, 1)
    cv2.rectangle(
        picture, (origin[0] - 1, origin[1] - height - 1), (origin[0] + width, origin[1] + below), (0, 0, 0), -1
    )
    cv2.putText(picture, text, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.45 * scale, colour, 1, cv2.LINE_AA)
