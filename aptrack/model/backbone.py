"""The vision transformer that both streams share (equations 1 to 4)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .config import HEAD_WIDTH, PATCH


def split_heads(qkv: Tensor) -> Tensor:
    """(N, tokens, 3 * channels) to (3, N, heads, tokens, 64)."""
    return qkv.unflatten(-1, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4)


def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Attention over (N, heads, tokens, 64) inputs, giving (N, tokens, channels)."""
    if query.is_cpu and query.dtype == torch.bfloat16:  # here the fused kernel trains five times as slowly
        mixed = (query * HEAD_WIDTH**-0.5 @ key.transpose(2, 3)).softmax(dim=-1) @ value
    else:
        mixed = F.scaled_dot_product_attention(query, key, value)
    return mixed.transpose(1, 2).flatten(2)


class PatchEmbedding(nn.Module):
    """Pictures to tokens. The class token stays, because DINOv2's blocks park attention on it."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, width: int, sizes: set[int]) -> None:
        super().__init__()
        self.proj = nn.Linear(PATCH * PATCH * 3, width)
        self.cls_token = nn.Parameter(torch.zeros(1, 1, width))
        self.positions = nn.ParameterDict(
            {str(size): torch.zeros((size // PATCH) ** 2, width) for size in sorted(sizes)}
        )
        self.register_buffer("mean", 255 * torch.tensor([0.485, 0.456, 0.406]).repeat(PATCH**2), persistent=False)
        self.register_buffer("deviation", 255 * torch.tensor([0.229, 0.224, 0.225]).repeat(PATCH**2), persistent=False)

    def forward(self, pictures: Tensor) -> Tensor:
        """(N, size, size, 3) with values 0 to 255, to (N, 1 + patches, channels)."""
        size = pictures.shape[1]
        grid = size // PATCH
        rows = pictures.to(self.mean.dtype).reshape(-1, grid, PATCH, grid, PATCH * 3)
        patches = rows.transpose(2, 3).reshape(-1, grid * grid, PATCH * PATCH * 3)
        tokens = self.proj((patches - self.mean) / self.deviation) + self.positions[str(size)]
        return torch.cat([self.cls_token.expand(tokens.shape[0], -1, -1), tokens], dim=1)


class Block(nn.Module):
    """A pre-norm transformer block that can also attend to stored keys and values."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(width, eps=1e-6)
        self.qkv = nn.Linear(width, 3 * width)
        self.proj = nn.Linear(width, width)
        self.norm2 = nn.LayerNorm(width, eps=1e-6)
        self.fc1 = nn.Linear(width, 4 * width)
        self.fc2 = nn.Linear(4 * width, width)

    def project(self, tokens: Tensor) -> tuple[Tensor, ...]:
        """Queries, keys and values, each (N, heads, tokens, 64)."""
        return split_heads(self.qkv(self.norm1(tokens))).unbind()

    def update(self, tokens: Tensor, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        tokens = tokens + self.proj(attend(query, key, value))
        return tokens + self.fc2(F.gelu(self.fc1(self.norm2(tokens))))

    def forward(self, tokens: Tensor, keys: tuple[Tensor, ...] = (), values: tuple[Tensor, ...] = ()) -> Tensor:
        query, key, value = self.project(tokens)
        if keys:
            key, value = torch.cat([*keys, key], dim=2), torch.cat([*values, value], dim=2)
        return self.update(tokens, query, key, value)
