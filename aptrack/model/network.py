"""APTrack: two equal streams through one transformer, joined by AMI and read by one head."""

import torch
from torch import Tensor, nn

from .ami import AMI
from .backbone import Block, PatchEmbedding
from .config import PATCH, ModelConfig
from .head import CentreHead, Prediction

INITIAL, DYNAMIC = 0, 1


class APTrack(nn.Module):
    """Holds weights only: what is known of a target lives in the memories that `remember` returns."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.embedding = PatchEmbedding(config.width, {config.template_size, config.search_size})
        self.blocks = nn.ModuleList(Block(config.width) for _ in range(config.depth))
        self.background_types = nn.Parameter(0.003 * torch.randn(2, config.width))  # by template slot
        self.target_types = nn.Parameter(0.012 * torch.randn(1, config.width).repeat(2, 1))
        self.ami = nn.ModuleDict(
            {str(n): AMI(config.width, config.ami_width, config.ami_tokens, config.perceptor) for n in config.ami_after}
        )
        self.head = CentreHead(config)

    def remember(self, templates: Tensor, extent: Tensor, slot: Tensor) -> Tensor:
        """All the work on templates that does not depend on the search crop.

        Args:
            templates: (N, size, size, 3) pictures, centred on the target.
            extent: (N, 2) width and height of the target, as fractions of the search crop.
            slot: (N,) INITIAL or DYNAMIC.

        Returns:
            (N, tokens, channels) if attention is joint, else keys and values (N, 2 * blocks, heads, tokens, 64).
        """
        tokens = self.embed(templates) + self.background_types[slot][:, None]
        tokens = tokens + self.coverage(extent)[..., None] * self.target_types[slot][:, None]
        if self.config.joint:
            return tokens
        memory = []
        for number in range(self.config.solo_blocks, self.config.depth):
            block = self.blocks[number]
            assert isinstance(block, Block)
            query, key, value = block.project(tokens)
            memory += [key, value]
            if number + 1 < self.config.depth:
                tokens = block.update(tokens, query, key, value)
        return torch.stack(memory, dim=1)

    def forward(self, search: Tensor, initial: Tensor, dynamic: Tensor, extent: Tensor) -> Prediction:
        """Find the target in (streams, batch, size, size, 3) crops.

        `initial` and `dynamic` are memories with the same two leading axes; `extent` is the initial (batch, 2).
        """
        aspect = (extent[:, :1] / extent[:, 1:]).log()
        return self.head(*self.encode(search, initial, dynamic), aspect)

    def encode(self, search: Tensor, initial: Tensor, dynamic: Tensor) -> tuple[Tensor, Tensor]:
        """Search features before and after they meet the templates, each (streams, batch, cells, channels)."""
        config, streams = self.config, (search.shape[0], -1)
        tokens = early = self.embed(search.flatten(0, 1))
        memories = initial.flatten(0, 1), dynamic.flatten(0, 1)
        if config.joint:
            tokens = torch.cat([*memories, tokens], dim=1)
        for index, number in enumerate(range(config.solo_blocks, config.depth)):
            if config.joint:
                tokens = self.blocks[number](tokens)
            else:
                keys, values = (tuple(memory[:, 2 * index + part] for memory in memories) for part in (0, 1))
                tokens = self.blocks[number](tokens, keys, values)
            if number + 1 in config.ami_after:
                tokens = self.ami[str(number + 1)](tokens.unflatten(0, streams)).flatten(0, 1)
        cells = config.grid**2
        return early[:, -cells:].unflatten(0, streams), tokens[:, -cells:].unflatten(0, streams)

    def embed(self, pictures: Tensor) -> Tensor:
        tokens = self.embedding(pictures)
        for number in range(self.config.solo_blocks):
            tokens = self.blocks[number](tokens)
        return tokens

    def coverage(self, extent: Tensor) -> Tensor:
        """The share of each template token's patch that the target covers, (N, 1 + patches)."""
        grid = self.config.template_size // PATCH
        distance = (torch.arange(grid, device=extent.device, dtype=extent.dtype) + 0.5 - grid / 2).abs()
        across, down = (extent[..., None] * self.config.grid / 2 - distance + 0.5).clamp(0, 1).unbind(1)
        return nn.functional.pad((down[:, :, None] * across[:, None, :]).flatten(1), (1, 0))
