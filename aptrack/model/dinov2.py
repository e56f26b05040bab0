"""Translate a DINOv2 checkpoint into our backbone's tensors."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from .config import PATCH, ModelConfig


def backbone_tensors(read: Callable[[str], Tensor], config: ModelConfig) -> dict[str, Tensor]:
    """Our `embedding` and `blocks` state, from a function that reads a DINOv2 tensor by name."""
    position = read("embeddings.position_embeddings")[0]
    patch = "embeddings.patch_embeddings.projection"
    state = {
        "embedding.cls_token": read("embeddings.cls_token") + position[0],
        "embedding.proj.weight": read(f"{patch}.weight").permute(0, 2, 3, 1).flatten(1),
        "embedding.proj.bias": read(f"{patch}.bias"),
    }
    side = round(len(position[1:]) ** 0.5)
    grid = position[1:].T.reshape(1, -1, side, side)
    for size in (config.template_size, config.search_size):
        state[f"embedding.positions.{size}"] = F.interpolate(grid, size // PATCH, mode="bicubic")[0].flatten(1).T

    for number in range(config.depth):
        ours, theirs = f"blocks.{number}", f"encoder.layer.{number}"
        for kind in ("weight", "bias"):
            parts = [read(f"{theirs}.attention.attention.{part}.{kind}") for part in ("query", "key", "value")]
            state[f"{ours}.qkv.{kind}"] = torch.cat(parts)
            for name, source in (("norm1", "norm1"), ("norm2", "norm2"), ("fc1", "mlp.fc1")):
                state[f"{ours}.{name}.{kind}"] = read(f"{theirs}.{source}.{kind}")
            # Layer scale is folded into the layer before it.
            for name, source, which in (("proj", "attention.output.dense", 1), ("fc2", "mlp.fc2", 2)):
                scale = read(f"{theirs}.layer_scale{which}.lambda1")
                tensor = read(f"{theirs}.{source}.{kind}")
                state[f"{ours}.{name}.{kind}"] = tensor * (scale[:, None] if kind == "weight" else scale)
    return state
