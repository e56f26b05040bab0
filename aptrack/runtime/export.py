"""The network as two ONNX graphs. docs/export.md gives their contract."""

import logging
import tempfile
import threading
import warnings
from pathlib import Path

import onnx
import torch
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.quantization.quant_utils import add_pre_process_metadata

from ..model import APTrack
from .graphs import SearchGraph, TemplateGraph

OPSET = 20
_exporting = threading.Lock()  # torch's exporter keeps global state


def export_graph(model: APTrack, name: str, int8: bool) -> bytes:
    """The "template" or the "search" graph, for any number of streams and targets."""
    config, free = model.config, torch.export.Dim.DYNAMIC
    inputs: dict[str, torch.Tensor] = {
        "templates": torch.zeros(6, config.template_size, config.template_size, 3, dtype=torch.uint8),
        "extent": torch.full((6, 2), 0.3),
        "slot": torch.zeros(6, dtype=torch.int64),
    }
    module: torch.nn.Module = TemplateGraph(model)
    axes, output = [{0: free}] * 3, "memory"
    if name == "search":
        memory = module(*inputs.values()).detach().unflatten(0, (2, 3))
        search = torch.zeros(2, 3, config.search_size, config.search_size, 3, dtype=torch.uint8)
        inputs = {"search": search, "initial": memory, "dynamic": memory.clone(), "extent": inputs["extent"][:3]}
        module, axes, output = SearchGraph(model), [{0: free, 1: free}] * 3 + [{0: free}], "cells"

    logger = logging.getLogger("torch.onnx")
    with _exporting, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # notes about torch's internals, which users cannot act on
        level, logger.level = logger.level, logging.ERROR
        try:
            program = torch.onnx.export(
                module.eval(),
                tuple(inputs.values()),
                input_names=list(inputs),
                output_names=[output],
                dynamic_shapes=axes,
                opset_version=OPSET,
                verbose=False,
            )
        finally:
            logger.setLevel(level)
    assert program is not None
    graph = program.model_proto
    for node in graph.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of the exporting machine
    return _quantised(graph) if int8 else graph.SerializeToString()


def _quantised(graph: onnx.ModelProto) -> bytes:
    """Int8 for the transformer's wide layers; the head's and AMI's narrow ones are cheap and more sensitive."""
    shapes = {tensor.name: tensor.dims for tensor in graph.graph.initializer}
    wide = [n.name for n in graph.graph.node if n.op_type == "MatMul" and min(shapes.get(n.input[1], [0])) > 256]
    del graph.graph.value_info[:]
    add_pre_process_metadata(graph)  # the exporter has already optimised it
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "int8.onnx"
        # Seven-bit weights: with eight, AVX2 without VNNI overflows its 16-bit sums.
        quantize_dynamic(graph, path, ["MatMul"], per_channel=True, reduce_range=True, nodes_to_quantize=wide)
        return path.read_bytes()
