"""PyTorch and onnxruntime behind one small interface."""

from importlib.util import find_spec

import torch

from ..model import APTrack
from .backend import Backend, Query
from .eager import EagerBackend

__all__ = ["BACKENDS", "Backend", "Query", "available_backends", "choose_device", "make_backend"]

BACKENDS = ("auto", "torch", "onnxruntime", "cuda-graphs")


def choose_device(device: str | torch.device | None, backend: str | None = None) -> torch.device:
    """The device asked for, or else CUDA if there is one, or else the CPU."""
    if device is None:
        return torch.device("cuda" if backend != "onnxruntime" and torch.cuda.is_available() else "cpu")
    try:
        chosen = torch.device(device)
    except (RuntimeError, TypeError):
        raise ValueError(f"device is {device!r}; pass 'cpu', 'cuda', 'cuda:1' or 'mps'") from None
    counts = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": torch.backends.mps.is_available()}
    if (chosen.index or 0) >= counts.get(chosen.type, 0):
        raise ValueError(f"device is {device!r}, which this machine or build of torch lacks; pass 'cpu'")
    return chosen


def available_backends(device: torch.device) -> list[str]:
    """What can run on a device, the default first."""
    if device.type == "cpu" and all(map(find_spec, ("onnxruntime", "onnx", "onnxscript"))):
        return ["onnxruntime", "torch"]
    return ["torch", "cuda-graphs"] if device.type == "cuda" else ["torch"]


def make_backend(model: APTrack, device: str | torch.device | None, name: str, threads: int | None) -> Backend:
    if name not in BACKENDS:
        raise ValueError(f"backend is {name!r}; pass one of {', '.join(BACKENDS)}")
    if threads is not None and (type(threads) is not int or not 1 <= threads <= 1024):
        raise ValueError(f"threads is {threads!r}; pass a whole number from 1 to 1024, or None")
    device = choose_device(device, name)
    available = available_backends(device)
    name = available[0] if name == "auto" else name
    if name not in available:
        needs = "device='cpu' and the onnx extra (aptrack[onnx])" if name == "onnxruntime" else "a CUDA device"
        raise ValueError(f"backend {name!r} needs {needs}; on {device} pass one of {', '.join(available)}")
    if name == "onnxruntime":
        from .onnx_runtime import OnnxBackend

        return OnnxBackend(model, threads)
    if name == "cuda-graphs":
        from .cuda_graphs import CudaGraphBackend

        return CudaGraphBackend(model, device, threads)
    return EagerBackend(model, device, threads)
