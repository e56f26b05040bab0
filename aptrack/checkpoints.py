"""Reading and writing weights.

A checkpoint is a folder or Hub repository with `config.json` and `model.safetensors`. A self-contained one
holds every tensor. An adapter (`lora_rank` in its config) holds only what training changed in its backbone.
"""

import hashlib
import json
import os
from dataclasses import asdict
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save

from .io.files import replacing, write_text
from .model import APTrack, ModelConfig
from .model.dinov2 import backbone_tensors
from .model.lora import add_lora, merge_lora, trained_tensors

FORMAT_VERSION = 1
DEFAULT_WEIGHTS = Path(__file__).parent / "weights"
CONFIG, TENSORS, CARD = "config.json", "model.safetensors", "README.md"


class CheckpointError(OSError):
    """Weights are missing, damaged, or not ones that this release can read."""


def load_model(source: str | os.PathLike[str] = DEFAULT_WEIGHTS, revision: str | None = None) -> APTrack:
    """A checkpoint's network, ready for inference."""
    model, lora_rank = load_trainable(source, revision)
    return (merge_lora(model) if lora_rank else model).eval()


def load_trainable(source: str | os.PathLike[str], revision: str | None = None) -> tuple[APTrack, int]:
    """A checkpoint's network and its LoRA rank, which is 0 unless it is an adapter."""
    config, lora_rank = _read_config(locate(source, CONFIG, revision))
    path = locate(source, TENSORS, revision)
    with torch.random.fork_rng(devices=[]):  # loading must not disturb the caller's random numbers
        model = from_backbone(config) if lora_rank else APTrack(config)
        if lora_rank:
            add_lora(model, lora_rank)
    try:
        tensors = load_file(path)
    except SafetensorError as error:
        raise CheckpointError(f"{path} is damaged or truncated ({error}); fetch it again") from error

    wanted = trained_tensors(model)
    shapes = [{name: tuple(tensor.shape) for name, tensor in side.items()} for side in (wanted, tensors)]
    if odd := sorted({name for name, _ in shapes[0].items() ^ shapes[1].items()}):
        raise CheckpointError(
            f"{path} does not match its {CONFIG}: {len(odd)} tensors are missing, unexpected or of another shape, "
            f"such as {odd[0]}; take both files from the same checkpoint"
        )
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise CheckpointError(f"{path} holds NaN or infinite weights; use another checkpoint")
    with torch.no_grad():
        for name, parameter in wanted.items():
            parameter.copy_(tensors[name])
    return model, lora_rank


def from_backbone(config: ModelConfig) -> APTrack:
    """A network with DINOv2's weights, and AMI and the head still untrained."""
    path = locate(config.backbone, TENSORS, config.backbone_revision)
    model = APTrack(config)
    try:
        with safe_open(path, "pt") as file:
            model.load_state_dict(model.state_dict() | backbone_tensors(file.get_tensor, config))
    except (SafetensorError, RuntimeError) as error:
        raise CheckpointError(f"{path.resolve()} is damaged or not this model's DINOv2; delete it and retry") from error
    return model


def save_model(model: APTrack, folder: Path, card: str, lora_rank: int = 0) -> None:
    """Write a self-contained checkpoint or, given the rank of the model's LoRA layers, a half-precision adapter."""
    check_writable(folder)
    tensors = {name: t.half() for name, t in trained_tensors(model).items()} if lora_rank else model.state_dict()
    config = {"library_name": "aptrack", "format_version": FORMAT_VERSION, "lora_rank": lora_rank}
    with replacing(folder / TENSORS) as scratch:
        scratch.write_bytes(save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}))
        write_text(folder / CONFIG, json.dumps(config | {"model": asdict(model.config)}, indent=2) + "\n")
    write_text(folder / CARD, card)


def fingerprint(model: APTrack) -> str:
    """A digest that is the same for the same network, however it was stored."""
    digest = hashlib.sha256(repr(model.config).encode())
    for _, tensor in sorted(model.state_dict().items()):
        digest.update(tensor.cpu().contiguous().numpy().data)
    return digest.hexdigest()


def check_writable(folder: Path) -> None:
    """Refuse a folder in which a checkpoint would replace somebody else's files, such as a project's README."""
    ours = (folder / CONFIG).is_file() and b'"library_name": "aptrack"' in (folder / CONFIG).read_bytes()
    if not ours and (taken := [name for name in (CONFIG, TENSORS, CARD) if (folder / name).exists()]):
        raise FileExistsError(f"{folder} holds a {taken[0]} that is not a checkpoint's; choose another folder")


def read_card(source: str | os.PathLike[str], revision: str | None = None) -> str:
    """A checkpoint's model card, which carries its data's terms; a bare one if it has none."""
    try:
        return locate(source, CARD, revision).read_text(encoding="utf-8")
    except CheckpointError:
        return "---\nlibrary_name: aptrack\n---\n\nLoad with `aptrack.Tracker.from_pretrained`.\n"


def locate(source: str | os.PathLike[str], filename: str, revision: str | None) -> Path:
    """A file in a local folder or a Hub repository. Once it is cached, no connection is opened."""
    if Path(source).is_dir():
        if not (Path(source) / filename).is_file():
            raise CheckpointError(f"{source} has no {filename}; give a folder that save_pretrained wrote")
        return Path(source) / filename
    if not isinstance(source, str) or Path(source).exists() or Path(source).is_absolute() or source.startswith("."):
        raise CheckpointError(f"{source} is not a folder; give a folder that save_pretrained wrote, or org/repo")

    from huggingface_hub import hf_hub_download, try_to_load_from_cache  # slow to import

    try:
        cached = try_to_load_from_cache(source, filename, revision=revision)
        if cached is not None and not isinstance(cached, str) and filename == CARD:
            raise FileNotFoundError(filename)  # known to be absent, and not worth a connection at every start
        return Path(cached if isinstance(cached, str) else hf_hub_download(source, filename, revision=revision))
    except Exception as error:  # the Hub client raises its own errors and its HTTP library's
        raise CheckpointError(
            f"{source} is not a local folder, and its {filename} could not be fetched from the Hugging Face Hub "
            f"({type(error).__name__}). Check the name and connect once, or run save_pretrained on a connected "
            "machine and load that folder with Tracker.from_pretrained"
        ) from error


def _read_config(path: Path) -> tuple[ModelConfig, int]:
    try:
        stored = json.loads(path.read_bytes())
        if stored["format_version"] > FORMAT_VERSION:
            raise CheckpointError(
                f"{path} has format {stored['format_version']} and this release reads up to {FORMAT_VERSION}; "
                "upgrade aptrack"
            )
        return ModelConfig(**stored["model"]), int(stored["lora_rank"])
    except (ValueError, KeyError, TypeError) as error:
        raise CheckpointError(
            f"{path} is not an aptrack config ({error!r}); give a checkpoint that save_pretrained wrote"
        ) from error
