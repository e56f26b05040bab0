"""Adaptive modality interaction (equations 5 to 9).

Tokens are (streams, batch, tokens, channels). A lone stream is its own partner, which gives
the same result as passing it twice.
"""

import torch
from torch import Tensor, nn

from .backbone import attend, split_heads


class GlobalModalPerceptor(nn.Module):
    """Equation 8: each stream queries with both streams' queries, and reads both streams' keys."""

    def __init__(self, width: int, inner_width: int) -> None:
        super().__init__()
        self.qkv = nn.Linear(width, 3 * inner_width)
        self.fuse = nn.Linear(2 * inner_width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        qkv = self.qkv(tokens)
        query, key, value = split_heads(qkv.flatten(0, 1)).unbind()
        other_query, other_key, other_value = split_heads(qkv.flip(0).flatten(0, 1)).unbind()
        by_query = attend(query + other_query, key, value)
        by_key = attend(query, torch.cat([key, other_key], dim=2), torch.cat([value, other_value], dim=2))
        return tokens + self.fuse(torch.cat([by_query, by_key], dim=-1)).reshape(tokens.shape)


class AMI(nn.Module):
    """Condense each stream to a few tokens, let those interact, and spread the result back."""

    def __init__(self, width: int, inner_width: int, tokens: int, perceptor: bool) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width, eps=1e-6)
        self.learn = nn.Linear(width, tokens, bias=False) if tokens else None
        self.perceptor = GlobalModalPerceptor(width, inner_width) if perceptor else None
        self.embed = nn.Linear(width, tokens) if tokens else None
        self.gate = nn.Parameter(torch.zeros(width))  # starts as the identity, to spare the pretrained features

    def forward(self, tokens: Tensor) -> Tensor:
        message = normed = self.norm(tokens)
        if self.learn is not None:
            message = self.learn(normed).transpose(-1, -2).softmax(dim=-1) @ normed  # equation 7
        message = message + message.flip(0) if self.perceptor is None else self.perceptor(message)
        if self.embed is not None:
            message = self.embed(normed).softmax(dim=-1) @ message  # equation 9
        return tokens + self.gate * message
