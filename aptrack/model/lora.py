"""Low-rank adaptation: what makes the trained tensors small enough to ship in the wheel."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .network import APTrack


class LoRALinear(nn.Module):
    """A frozen linear layer plus a low-rank change."""

    scale: Tensor

    def __init__(self, linear: nn.Linear, rank: int) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight.requires_grad_(False), linear.bias
        self.down = nn.Parameter(torch.randn(rank, linear.in_features) / linear.in_features**0.5)
        self.up = nn.Parameter(torch.zeros(linear.out_features, rank))
        # Folded layer scale leaves rows of very different sizes; each changes in proportion to its own.
        self.register_buffer("scale", self.weight.norm(dim=1, keepdim=True), persistent=False)

    def forward(self, tokens: Tensor) -> Tensor:
        return F.linear(tokens, self.weight, self.bias) + F.linear(F.linear(tokens, self.down), self.scale * self.up)

    def merged(self) -> nn.Linear:
        linear = nn.Linear(self.weight.shape[1], self.weight.shape[0], device="meta")
        linear.weight = nn.Parameter(self.weight + (self.scale * self.up) @ self.down)
        linear.bias = self.bias
        return linear


def add_lora(model: APTrack, rank: int) -> None:
    """Freeze the embedding and the solo blocks, and adapt the linear layers of the rest."""
    model.embedding.requires_grad_(False)
    for number, block in enumerate(model.blocks):
        if number < model.config.solo_blocks:
            block.requires_grad_(False)
            continue
        for name, layer in list(block.named_children()):
            if isinstance(layer, nn.Linear):
                setattr(block, name, LoRALinear(layer, rank))


def merge_lora(model: APTrack) -> APTrack:
    """A copy of the model with plain linear layers."""
    model = copy.deepcopy(model)
    for block in model.blocks:
        for name, layer in list(block.named_children()):
            if isinstance(layer, LoRALinear):
                setattr(block, name, layer.merged())
    return model.requires_grad_(True)


def trained_tensors(model: nn.Module) -> dict[str, Tensor]:
    return {name: tensor for name, tensor in model.named_parameters() if tensor.requires_grad}
