"""Every setting of a training run."""

import json
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

BUILT_IN = Path(__file__).parent / "recipes"


@dataclass(frozen=True)
class Recipe:
    """The defaults are the paper's. docs/training.md explains each setting."""

    preset: str = "paper"
    model: dict[str, Any] = field(default_factory=dict)  # changes to the preset
    init: str | None = None  # a checkpoint to start from, or "default"
    lora_rank: int = 0  # 0 trains every weight

    steps: int = 75_000
    pairs: int = 16  # two-sensor samples a step, over all processes
    singles: int = 0  # one-sensor samples a step, which cost half as much
    event_pairs: int = 0  # how many of the pairs are events beside RGB, mostly at night
    event_singles: int = 0  # how many of the singles are events
    seed: int = 0
    mixed_precision: bool = True  # bfloat16, where the hardware has it

    muon: bool = False  # orthogonalise the updates of matrices; AdamW for the rest
    backbone_rate: float = 1e-5
    ami_rate: float = 1e-4
    head_rate: float = 1e-4
    vector_rate_scale: float = 1.0  # for biases, gates and token types outside the head
    weight_decay: float = 1e-4
    max_gradient_norm: float = 0.1
    warmup_steps: int = 0
    decay_from: float = 0.5  # as a share of the run
    decay: str = "step"  # "step" divides the rates by 10; "linear" takes them to 0

    mix: dict[str, float] = field(default_factory=lambda: {"clips": 1.0})
    hardship: bool = False  # occluders, look-alikes, absent targets, failing sensors
    loose_boxes: list[str] = field(default_factory=list)  # name patterns of clips that teach position but not size
    hold_out: list[str] = field(default_factory=list)  # name patterns of clips to leave out

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            if setting.type in (int, float) and (type(value) not in (int, setting.type) or value < 0):
                raise ValueError(f"{setting.name} is {value!r}; it must be a number, 0 or more")
            if setting.type is bool and not isinstance(value, bool):
                raise ValueError(f"{setting.name} is {value!r}; it must be true or false")
        if not self.steps or not self.pairs + self.singles:
            raise ValueError("steps, and pairs or singles, must be above 0")
        if self.event_pairs > self.pairs or self.event_singles > self.singles:
            raise ValueError("event_pairs and event_singles are part of pairs and singles, so cannot exceed them")
        if self.decay not in ("step", "linear"):
            raise ValueError(f"decay is {self.decay!r}; it must be step or linear")

    @classmethod
    def load(cls, name: str, changes: list[str] | None = None) -> "Recipe":
        """A built-in recipe or a JSON file, with `key=value` changes such as `model.ami_tokens=16`."""
        built_in = {path.stem: path for path in sorted(BUILT_IN.glob("*.json"))}
        path = built_in.get(name, Path(name))
        if not path.is_file():
            raise ValueError(f"no recipe {name!r}; give a JSON file or one of {', '.join(built_in)}")
        settings = json.loads(path.read_bytes())
        for change in changes or []:
            key, equals, text = change.partition("=")
            if not equals:
                raise ValueError(f"expected key=value, got {change!r}")
            try:
                value = json.loads(text)
            except ValueError:
                value = text
            group, _, key = key.rpartition(".")
            (settings.setdefault(group, {}) if group else settings)[key] = value
        known = [setting.name for setting in fields(cls)]
        if unknown := settings.keys() - set(known):
            raise ValueError(f"unknown setting {min(unknown)!r}; the settings are {', '.join(known)}")
        return cls(**settings)

    def rate_scale(self, step: int) -> float:
        """What the learning rates are multiplied by at a step, counted from 0."""
        scale = min(1.0, (step + 1) / max(self.warmup_steps, 1))
        decay_start = self.decay_from * self.steps
        if step < decay_start:
            return scale
        return scale * (0.1 if self.decay == "step" else (self.steps - step) / (self.steps - decay_start))
