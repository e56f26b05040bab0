"""Users' frames and boxes, checked and brought to one form without copying them."""

from typing import Any

import numpy as np
import torch
from PIL import Image

from .boxes import MAX_FRAME_SIDE, Array, Box

Frame = Array | Image.Image | torch.Tensor
MIN_SIDE = 5  # a shorter axis would be taken for the channels
SHAPES = "HxW, HxWxC or CxHxW with 1, 3 or 4 channels"


def as_frame(name: str, frame: object, bgr: bool = False) -> Array | None:
    """An (H, W, 1 or 3) view of a frame, colour in RGB order."""
    if frame is None:
        return None
    if isinstance(frame, Image.Image):
        _check_size(name, *frame.size)
        native = frame.mode in ("L", "RGB", "RGBA", "I", "F") or frame.mode.startswith("I;16")
        return as_frame(name, np.asarray(frame if native else frame.convert("RGBA" if frame.mode == "P" else "RGB")))
    if not isinstance(frame, np.ndarray | torch.Tensor):
        raise TypeError(f"{name} is a {type(frame).__name__}; pass a NumPy array, a Pillow image, a tensor or None")
    if isinstance(frame, np.ndarray) and frame.dtype.kind not in "buif":
        hint = "; turn raw events into a frame with events_to_frame" if frame.dtype.names else ""
        raise TypeError(f"{name} has dtype {frame.dtype}; pass integers or floats{hint}")

    shape = tuple(frame.shape)
    channels_first = len(shape) == 3 and shape[0] in (1, 3, 4) and shape[2] >= MIN_SIDE
    if not (len(shape) == 2 or channels_first or (len(shape) == 3 and shape[2] in (1, 3, 4))):
        raise ValueError(f"{name} has shape {shape}; pass one frame as {SHAPES}")
    _check_size(name, *(shape[:0:-1] if channels_first else shape[1::-1]))

    if isinstance(frame, torch.Tensor):
        return as_frame(name, (frame.float() if frame.dtype == torch.bfloat16 else frame).numpy(force=True), bgr)
    array = (
        np.ma.filled(frame.astype(np.float32), np.nan) if isinstance(frame, np.ma.MaskedArray) else np.asarray(frame)
    )
    array = np.atleast_3d(array.transpose(1, 2, 0) if channels_first else array)[..., :3]
    return array[..., ::-1] if bgr else array


def _check_size(name: str, width: int, height: int) -> None:
    if not (min(width, height) >= MIN_SIDE and max(width, height) <= MAX_FRAME_SIDE):
        raise ValueError(f"{name} is {width}x{height} pixels; each side must be {MIN_SIDE} to {MAX_FRAME_SIDE}")


def as_box(box: Any, width: float, height: float) -> Box:
    """The part of a user's box that is inside the frame."""
    accepted = "pass four finite numbers x, y, w, h in pixels, with w and h above 0"
    try:
        values = np.asarray(box.tolist() if isinstance(box, torch.Tensor) else box, float)
    except (TypeError, ValueError):
        raise TypeError(f"box is {box!r:.80}; {accepted}") from None
    if values.size != 4 or values.shape[-1] != 4 or not np.isfinite(values).all() or (values.ravel()[2:] <= 0).any():
        raise ValueError(f"box is {box!r:.80}; {accepted}")
    whole = Box(*values.ravel().tolist())
    inside = whole.clipped(width, height)
    if not (inside.w > 0 and inside.h > 0):
        raise ValueError(f"box {tuple(whole)} is outside the {width:g}x{height:g} frame; part of it must be inside")
    if max(whole.xyxy) <= 1 and max(whole.w, whole.h) < 1:
        raise ValueError(f"box {tuple(whole)} is smaller than a pixel; pass pixels, not fractions of the frame")
    return inside
