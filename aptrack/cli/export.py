"""`aptrack export`."""

import json
from argparse import Namespace

from ..checkpoints import DEFAULT_WEIGHTS, load_model
from ..crops import BRIGHT, DARK, MAX_ASPECT, PADDING
from ..io.files import replacing, write_text
from ..runtime.export import export_graph

CONTRACT_VERSION = 1


def run(arguments: Namespace) -> None:
    model = load_model(arguments.weights or DEFAULT_WEIGHTS)
    arguments.out.mkdir(parents=True, exist_ok=True)
    # Both first, so that a stopped export does not pair a new graph with an old one.
    graphs = {name: export_graph(model, name, arguments.int8) for name in ("template", "search")}
    for name, graph in graphs.items():
        with replacing(arguments.out / f"{name}.onnx") as scratch:
            scratch.write_bytes(graph)
    contract = {
        "contract_version": CONTRACT_VERSION,
        "precision": "int8" if arguments.int8 else "fp32",
        **{name: getattr(model.config, name) for name in ("search_size", "template_size", "search_factor")},
        "max_aspect": MAX_ASPECT,
        "levels": [DARK, BRIGHT],
        "padding": PADDING,
    }
    write_text(arguments.out / "contract.json", json.dumps(contract, indent=2) + "\n")
    print(f"Wrote template.onnx, search.onnx and contract.json to {arguments.out}")
