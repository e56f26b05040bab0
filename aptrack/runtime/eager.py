"""Plain PyTorch, on any device."""

import copy
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..boxes import Array
from ..model import APTrack
from .backend import Backend, Memory, Query
from .graphs import SearchGraph, TemplateGraph


class EagerBackend(Backend):
    name = "torch"

    def __init__(self, model: APTrack, device: torch.device, threads: int | None) -> None:
        super().__init__(model.to(device))
        self.device, self.threads = device, threads
        if device.type == "cpu":
            model = _with_convolutions(model)
        self.template_graph: Callable[..., Tensor] = TemplateGraph(model)
        self.search_graph: Callable[..., Tensor] = SearchGraph(model)
        self._worker = _worker_with(threads) if threads else None

    def remember(self, templates: Array, extent: Array, slot: Array) -> Sequence[Memory]:
        return self._run(self.template_graph, *map(self.upload, (templates, extent, slot))).unbind()

    def search(self, queries: list[Query]) -> Sequence[Array]:
        search = self.upload(np.stack([query.search for query in queries], axis=1))
        initial = torch.stack([torch.stack(query.initial) for query in queries], dim=1)
        dynamic = torch.stack([torch.stack(query.dynamic) for query in queries], dim=1)
        extent = self.upload(np.stack([query.extent for query in queries]))
        return list(self._run(self.search_graph, search, initial, dynamic, extent).cpu().numpy())

    def upload(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def _run(self, graph: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        run = torch.inference_mode()(graph)
        if self._worker and self.threads != torch.get_num_threads():  # a second OpenMP team slows both
            return self._worker.submit(run, *inputs).result()
        return run(*inputs)


class Pointwise(nn.Module):
    """A linear layer as a 1x1 convolution, which torch hands to oneDNN. On AMD processors that beats MKL."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight.detach()[..., None, None], linear.bias

    def forward(self, tokens: Tensor) -> Tensor:
        picture = tokens.reshape(1, -1, 1, tokens.shape[-1]).permute(0, 3, 1, 2)
        return F.conv2d(picture, self.weight, self.bias).permute(0, 2, 3, 1).reshape(*tokens.shape[:-1], -1)


def _with_convolutions(model: APTrack) -> APTrack:
    """A twin that shares the model's tensors."""
    twin = copy.deepcopy(model, {id(tensor): tensor for tensor in model.parameters()})
    for block in twin.blocks:
        for name in ("qkv", "proj", "fc1", "fc2"):
            setattr(block, name, Pointwise(getattr(block, name)))
    return twin


def _worker_with(threads: int) -> ThreadPoolExecutor:
    """A thread with a torch thread count of its own.

    `set_num_threads` sets the caller's count and the default for new threads; the second is put back.
    """
    hosts, worker = torch.get_num_threads(), ThreadPoolExecutor(1, "aptrack")
    worker.submit(torch.get_num_threads).result()  # a thread takes the default on first use, so get that over with
    worker.submit(torch.set_num_threads, threads).result()
    torch.set_num_threads(hosts)
    return worker
