"""AdamW, optionally with Muon's orthogonalised updates for matrices."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from ..model.lora import trained_tensors
from .recipe import Recipe


class Muon(torch.optim.Optimizer):
    """Unlike PyTorch's, this takes convolution kernels, and leaves the precision to autocast."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for parameter in group["params"]:
                momentum = self.state[parameter].setdefault("momentum", torch.zeros_like(parameter))
                momentum.lerp_(parameter.grad, 0.07)
                direction = _orthogonalised(parameter.grad.lerp(momentum, 0.93).flatten(1))
                parameter.mul_(1 - group["lr"] * group["weight_decay"])
                # Scaled to the typical size of an AdamW step, so that both take the same rates.
                parameter.sub_(
                    direction.reshape(parameter.shape), alpha=group["lr"] * 0.2 * max(direction.shape) ** 0.5
                )


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Bring all singular values near 1 by Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix


def make_optimisers(model: nn.Module, recipe: Recipe) -> list[torch.optim.Optimizer]:
    """Each parameter group keeps its full rate as `peak_lr`."""
    groups = defaultdict(list)
    for name, parameter in trained_tensors(model).items():
        part = name.partition(".")[0]
        matrix = parameter.ndim > 1 and min(parameter.flatten(1).shape) >= 16
        rate = {"blocks": recipe.backbone_rate, "embedding": recipe.backbone_rate, "ami": recipe.ami_rate}.get(
            part, recipe.head_rate
        )
        groups[matrix, rate * (1 if matrix or part == "head" else recipe.vector_rate_scale)].append(parameter)

    settings: dict[bool, list[dict[str, Any]]] = {False: [], True: []}
    for (matrix, rate), parameters in groups.items():
        group = {"params": parameters, "lr": rate, "peak_lr": rate, "weight_decay": recipe.weight_decay * matrix}
        settings[matrix and recipe.muon].append(group)
    return [torch.optim.AdamW(settings[False]), *([Muon(settings[True], {})] if settings[True] else [])]
