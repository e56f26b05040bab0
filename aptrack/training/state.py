"""What a killed run needs to carry on: one safetensors file, replaced atomically."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import nn
from torch.optim import Optimizer

from ..io.files import replacing
from ..model.lora import trained_tensors

FORMAT_VERSION = 1


def save_state(path: Path, step: int, settings: dict[str, Any], model: nn.Module, optimisers: list[Optimizer]) -> None:
    tensors = {}
    for name, parameter in trained_tensors(model).items():
        tensors[name] = parameter
        for optimiser in optimisers:
            tensors |= {f"{name}/{key}": value for key, value in optimiser.state.get(parameter, {}).items()}
    metadata = {"format_version": str(FORMAT_VERSION), "step": str(step), "settings": json.dumps(settings)}
    with replacing(path) as scratch:
        save_file({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}, scratch, metadata)


def read_progress(path: Path) -> tuple[int, dict[str, Any]]:
    """The steps done and the settings that they were done with."""
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata()
    except SafetensorError as error:
        raise ValueError(f"{path} is damaged ({error}); delete it to start again") from error
    if int(metadata["format_version"]) > FORMAT_VERSION:
        raise ValueError(f"{path} was written by a newer release; upgrade aptrack")
    return int(metadata["step"]), json.loads(metadata["settings"])


def load_state(path: Path, model: nn.Module, optimisers: list[Optimizer]) -> None:
    owners = {p: optimiser for optimiser in optimisers for group in optimiser.param_groups for p in group["params"]}
    parameters = trained_tensors(model)
    with safe_open(path, "pt") as file, torch.no_grad():
        for stored in file.keys():  # noqa: SIM118 (not a dict)
            name, _, key = stored.partition("/")
            parameter, tensor = parameters[name], file.get_tensor(stored).clone()
            if key:
                owners[parameter].state[parameter][key] = tensor if key == "step" else tensor.to(parameter.device)
            else:
                parameter.copy_(tensor)
