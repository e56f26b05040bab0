"""The network: tensors in, tensors out. Internal."""

from .config import PRESETS, ModelConfig
from .network import APTrack

__all__ = ["PRESETS", "APTrack", "ModelConfig"]
