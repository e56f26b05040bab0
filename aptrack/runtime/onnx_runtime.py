"""Int8 onnxruntime on the CPU."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import onnxruntime
import torch

from ..boxes import Array
from ..model import APTrack
from .backend import Backend, Memory, Query
from .graph_cache import cached_graphs

MAX_DEFAULT_THREADS = 8  # the matrices are too small for more to help


class OnnxBackend(Backend):
    name = "onnxruntime"

    def __init__(self, model: APTrack, threads: int | None, graphs: dict[str, bytes] | None = None) -> None:
        super().__init__(model)
        graphs = graphs or cached_graphs(model)
        self.threads = threads or min(torch.get_num_threads(), MAX_DEFAULT_THREADS)
        self._template, self._search = (_session(graphs[name], self.threads) for name in ("template", "search"))
        self._lane = _session(graphs["search"], 1) if self.threads > 1 else self._search
        self._lanes = ThreadPoolExecutor(self.threads, "aptrack")

    def remember(self, templates: Array, extent: Array, slot: Array) -> Sequence[Memory]:
        return list(self._template.run(None, {"templates": templates, "extent": extent, "slot": slot})[0])

    def search(self, queries: list[Query]) -> Sequence[Array]:
        # Int8 picks one activation scale a pass, so targets that shared a pass would change each other's boxes.
        # A core each gives the same boxes as separate runs, and is faster than all cores on each in turn.
        spread = len(queries) - len(queries) % self.threads if self.threads > 1 else 0
        cells = list(self._lanes.map(partial(_search, self._lane), queries[:spread]))
        return cells + [_search(self._search, query) for query in queries[spread:]]


def _search(session: onnxruntime.InferenceSession, query: Query) -> Array:
    inputs = {name: np.stack(getattr(query, name))[:, None] for name in ("search", "initial", "dynamic")}
    return session.run(None, inputs | {"extent": query.extent[None]})[0][0]


def _session(graph: bytes, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.add_session_config_entry("session.force_spinning_stop", "1")  # leave the cores to the host between frames
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
