"""Half precision on NVIDIA GPUs, replayed as CUDA graphs, with one synchronisation a frame."""

import copy
import threading
from collections.abc import Callable

import torch
from torch import Tensor

from ..boxes import Array
from ..model import APTrack
from .eager import EagerBackend


class CudaGraphBackend(EagerBackend):
    name = "cuda-graphs"

    def __init__(self, model: APTrack, device: torch.device, threads: int | None) -> None:
        super().__init__(copy.deepcopy(model).half(), device, threads)
        self.model = model  # what save_pretrained writes
        self.template_graph = Replayer(self.template_graph, device)
        self.search_graph = Replayer(self.search_graph, device)

    def upload(self, array: Array) -> Tensor:
        tensor = torch.from_numpy(array)
        # torch recycles pinned blocks, and only once their copy is done.
        return (tensor.half() if tensor.is_floating_point() else tensor).pin_memory().to(self.device, non_blocking=True)


class Replayer:
    """Captures a function once for each shape of input."""

    def __init__(self, function: Callable[..., Tensor], device: torch.device) -> None:
        self.function, self.device = function, device
        self.captured: dict[torch.Size, tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = {}
        self.pool = torch.cuda.graph_pool_handle()  # safe to share: each output is copied before the next replay
        self.stream, self.lock = torch.cuda.Stream(device), threading.Lock()

    def __call__(self, *inputs: Tensor) -> Tensor:
        with self.lock, torch.cuda.device(self.device):
            caller = torch.cuda.current_stream()
            caller.wait_stream(self.stream)  # another thread's replay may still be using the buffers
            if inputs[0].shape not in self.captured:
                self.captured[inputs[0].shape] = self._capture([tensor.clone() for tensor in inputs])
            graph, buffers, output = self.captured[inputs[0].shape]
            for buffer, tensor in zip(buffers, inputs, strict=True):
                buffer.copy_(tensor)
            graph.replay()
            result = output.clone()
            self.stream.wait_stream(caller)
            return result

    def _capture(self, buffers: list[Tensor]) -> tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]:
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            for _ in range(3):  # libraries allocate their workspaces on first use, which cannot be captured
                self.function(*buffers)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=self.pool, stream=self.stream, capture_error_mode="thread_local"):
            output = self.function(*buffers)
        return graph, buffers, output
