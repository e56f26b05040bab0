"""The centre head (equation 10)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .config import ModelConfig

SUBCELLS = 4  # spots of the silhouette along one side of a cell


class Prediction(NamedTuple):
    """What each cell of the search crop says, cells in row order."""

    centre: Tensor  # (batch, cells): logit that the target's centre is here
    boxes: Tensor  # (batch, cells, 4): x, y, w, h as fractions of the crop
    overlap: Tensor  # (batch, cells): logit of that box's expected IoU with the target
    trust: Tensor  # (batch, cells, streams): each stream's share of the evidence
    silhouette: Tensor  # (batch, 1, 4 * grid, 4 * grid): logit that the target covers a spot


class CentreHead(nn.Module):
    """Weighs the two streams, joins their channels and predicts a box at every cell."""

    cell_centres: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width, self.grid, self.search_factor = config.head_width, config.grid, config.search_factor
        self.reduce = nn.Linear(2 * config.width, width)
        self.trust = nn.Linear(width, 1, bias=False)
        self.join = nn.Linear(2 * width, width)
        self.aspect = nn.Linear(1, width, bias=False)
        self.stages = nn.ModuleList(
            nn.Sequential(nn.GroupNorm(1, width), nn.GELU(), nn.Conv2d(width, width, 3, padding=1)) for _ in range(4)
        )
        # Dense supervision teaches where the target ends, within a patch, far sooner than four numbers a sample do.
        self.silhouette = nn.Sequential(nn.GroupNorm(1, width), nn.GELU(), nn.Conv2d(width, SUBCELLS**2, 1))
        self.feedback = nn.Conv2d(SUBCELLS**2, width, 1)
        self.norm = nn.LayerNorm(width)
        self.out = nn.Linear(width, 6)
        steps = (torch.arange(self.grid) + 0.5) / self.grid
        self.register_buffer("cell_centres", torch.cartesian_prod(steps, steps).flip(1), persistent=False)
        with torch.no_grad():
            self.join.weight[:, width:] = self.join.weight[:, :width]  # the streams start as equals
            self.out.weight *= 0.1
            self.out.bias.copy_(torch.tensor([-3.0, 0, 0, 0, 0, 0]))

    def forward(self, early: Tensor, late: Tensor, aspect: Tensor) -> Prediction:
        """Read (streams, batch, cells, channels) features, given the first box's (batch, 1) log aspect ratio."""
        features = self.reduce(torch.cat([F.layer_norm(tokens, tokens.shape[-1:]) for tokens in (early, late)], dim=-1))
        trust = self.trust(F.gelu(features)).softmax(dim=0)
        weighted = features * (trust * features.shape[0])
        joined = self.join(torch.cat([weighted[0], weighted[-1]], dim=-1)) + self.aspect(aspect)[:, None]
        maps = joined.transpose(1, 2).unflatten(2, (self.grid, self.grid))
        first, *others = self.stages
        maps = maps + first(maps)
        silhouette = self.silhouette(maps)
        maps = maps + self.feedback(4 * silhouette.sigmoid())
        for stage in others:
            maps = maps + stage(maps)
        raw = self.out(F.gelu(self.norm(maps.flatten(2).transpose(1, 2)))).float()

        centres = self.cell_centres.float() + raw[..., 1:3] / self.grid
        sizes = (0.5 * raw[..., 3:5]).exp() / self.search_factor
        boxes = torch.cat([centres - sizes / 2, sizes], dim=-1)
        shares = trust[..., 0].permute(1, 2, 0).float()
        return Prediction(raw[..., 0], boxes, raw[..., 5], shares, F.pixel_shuffle(silhouette.float(), SUBCELLS))
