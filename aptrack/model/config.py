"""The shape of a network, and the two presets."""

from dataclasses import dataclass

PATCH = 14
HEAD_WIDTH = 64  # channels of one attention head


@dataclass(frozen=True)
class ModelConfig:
    """Everything needed to build a network. The defaults are the CPU-sized preset."""

    backbone: str = "facebook/dinov2-small"
    backbone_revision: str = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
    width: int = 384
    depth: int = 6
    solo_blocks: int = 3  # leading blocks that see each crop alone
    joint: bool = False  # templates also attend to the search crop, so their keys cannot be cached
    search_size: int = 154
    template_size: int = 70  # the centre of a search crop
    search_factor: float = 3.5  # side of the search window, in target sizes
    ami_after: tuple[int, ...] = (4, 5)  # blocks, counted from 1
    ami_tokens: int = 32  # 0 lets all tokens interact directly
    ami_width: int = 128
    perceptor: bool = True
    head_width: int = 128

    def __post_init__(self) -> None:
        object.__setattr__(self, "ami_after", tuple(self.ami_after))  # JSON gives a list
        if not 0 <= self.solo_blocks < self.depth:
            raise ValueError(f"solo_blocks is {self.solo_blocks}; it must be below depth ({self.depth})")
        if not all(self.solo_blocks < block <= self.depth for block in self.ami_after):
            raise ValueError(f"ami_after is {self.ami_after}; use blocks {self.solo_blocks + 1} to {self.depth}")
        if self.search_size % PATCH or self.template_size % PATCH or self.template_size > self.search_size:
            raise ValueError(f"crop sizes must be multiples of {PATCH}, with the template no larger than the search")

    @property
    def grid(self) -> int:
        """Cells along one side of the search crop."""
        return self.search_size // PATCH


PRESETS = {
    "default": ModelConfig(),
    "paper": ModelConfig(
        backbone="facebook/dinov2-base",
        backbone_revision="f9e44c814b77203eaa57a6bdbbd535f21ede1415",
        width=768,
        depth=12,
        solo_blocks=0,
        joint=True,
        search_size=224,
        template_size=112,
        search_factor=4.0,
        ami_after=(4, 7, 10),
        ami_width=768,
        head_width=256,
    ),
}
