"""Labelled sequences, as the benchmarks and our own clip folders lay them out."""

from .layouts import LAYOUTS, read_dataset
from .sequence import Sequence

__all__ = ["LAYOUTS", "Sequence", "read_dataset"]
