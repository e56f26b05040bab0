"""The two computations that tracking needs, as modules that every backend runs or exports."""

import torch
from torch import Tensor, nn

from ..model import APTrack


class TemplateGraph(nn.Module):
    def __init__(self, model: APTrack) -> None:
        super().__init__()
        self.model = model

    def forward(self, templates: Tensor, extent: Tensor, slot: Tensor) -> Tensor:
        return self.model.remember(templates, extent, slot)


class SearchGraph(nn.Module):
    def __init__(self, model: APTrack) -> None:
        super().__init__()
        self.model = model

    def forward(self, search: Tensor, initial: Tensor, dynamic: Tensor, extent: Tensor) -> Tensor:
        """(batch, cells, 7): centre probability, x, y, w, h, expected overlap, and the first stream's share."""
        centre, boxes, overlap, trust, _ = self.model(search, initial, dynamic, extent)
        return torch.cat([centre.sigmoid()[..., None], boxes, overlap.sigmoid()[..., None], trust[..., :1]], dim=-1)
