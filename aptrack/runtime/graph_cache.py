"""Int8 graphs on disk, because exporting takes many seconds."""

import hashlib
import logging
import os
from contextlib import suppress
from pathlib import Path

import onnxruntime
import torch

from ..checkpoints import fingerprint
from ..io.files import replacing
from ..model import APTrack

PACKAGE = Path(__file__).parents[1]
logger = logging.getLogger("aptrack")


def cached_graphs(model: APTrack) -> dict[str, bytes]:
    """The template and search graphs. Each file starts with a digest of the rest, so damage is noticed."""
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "aptrack"
    folder, key = Path(os.environ.get("APTRACK_CACHE") or base), _key(model)
    graphs = {}
    for name in ("template", "search"):
        path = folder / f"{key}.{name}"
        with suppress(OSError):
            stored = path.read_bytes()
            if hashlib.sha256(stored[32:]).digest() == stored[:32]:
                graphs[name] = stored[32:]
                continue
        from .export import export_graph  # slow to import

        logger.info("building the int8 %s graph; later starts read it from %s", name, folder)
        graphs[name] = export_graph(model, name, int8=True)
        try:
            with replacing(path) as scratch:
                scratch.write_bytes(hashlib.sha256(graphs[name]).digest() + graphs[name])
        except OSError as error:
            logger.warning("every start will be slow: %s; set APTRACK_CACHE to a writable folder", error)
    return graphs


def _key(model: APTrack) -> str:
    digest = hashlib.sha256(f"{fingerprint(model)} {torch.__version__} {onnxruntime.__version__}".encode())
    # The code itself, not our version number, which installs from git share.
    for path in sorted([*PACKAGE.glob("model/*.py"), PACKAGE / "runtime/graphs.py", PACKAGE / "runtime/export.py"]):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:32]
