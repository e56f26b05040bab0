"""Metrics, tables and plots for one or several result folders."""

import csv
import io
import json
from importlib.util import find_spec
from pathlib import Path

from ..datasets import Sequence
from ..io.files import replacing, write_text
from .benchmarks import Benchmark
from .scores import Scores


def report(benchmark: Benchmark, sequences: list[Sequence], folders: list[Path], out: Path) -> str:
    """Write metrics.json, sequences.csv and the plots into `out`, and return a summary table."""
    names = [folder.resolve().name for folder in folders]
    if len(set(names)) < len(names):
        names = [str(folder) for folder in folders]
    results = {name: benchmark.results(folder, sequences) for name, folder in zip(names, folders, strict=True)}
    overall = {name: benchmark.score(runs) for name, runs in results.items()}
    metrics = {name: _percent(scores) for name, scores in overall.items()}
    write_text(out / "metrics.json", json.dumps(metrics if len(names) > 1 else metrics[names[0]], indent=2) + "\n")

    table, keys = io.StringIO(), list(metrics[names[0]])
    writer = csv.writer(table, lineterminator="\n")
    writer.writerow(["sequence", "results", "frames", *keys])
    for name, runs in results.items():
        for result in runs:
            values = _percent(benchmark.score([result])).values()
            writer.writerow([_as_text(result[0].name), _as_text(name), len(result[0]), *values])
    write_text(out / "sequences.csv", table.getvalue())

    width = max(map(len, names))
    lines = ["  ".join([" " * width, *(f"{key:>9}" for key in keys)])]
    for name, row in metrics.items():
        label = name if name.isprintable() else repr(name)
        lines.append("  ".join([label.ljust(width), *(f"{row[key]:{max(len(key), 9)}.1f}" for key in keys)]))
    if find_spec("matplotlib"):
        _plot(overall, out)
    else:
        lines.append("For plots, install the plots extra (aptrack[plots]) and run this again.")
    return "\n".join(lines)


def _percent(scores: Scores) -> dict[str, float]:
    return {key: round(100 * float(value), 3) for key, value in scores.values.items()}


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def _plot(overall: dict[str, Scores], out: Path) -> None:
    from matplotlib.figure import Figure

    for kind, first in next(iter(overall.values())).curves.items():
        figure = Figure(figsize=(5, 4), layout="constrained")
        axes = figure.add_subplot(xlabel=first.x_label, ylabel=first.y_label, ylim=(0, 1))
        lines = [axes.plot(scores.curves[kind].x, scores.curves[kind].y)[0] for scores in overall.values()]
        for label in axes.legend(lines, list(overall)).get_texts():
            label.set_parse_math(False)
        axes.grid(alpha=0.3)
        with replacing(out / f"{kind}.png") as scratch:
            figure.savefig(scratch, dpi=150)
