"""The training loop."""

import json
import shutil
import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.utils.data import DataLoader
from tqdm import tqdm

from ..checkpoints import DEFAULT_WEIGHTS, check_writable, from_backbone, load_trainable, read_card, save_model
from ..distributed import Process
from ..io.files import write_text
from ..model import PRESETS, APTrack
from ..model.lora import add_lora, merge_lora
from .corpus import read_corpus
from .loss import Objective
from .optimiser import make_optimisers
from .recipe import Recipe
from .samples import Batch, Steps
from .scenes import Stage
from .state import load_state, read_progress, save_state

SAVE_EVERY_SECONDS = 60
UNPACKED = ".unpacked-videos"
RESCHEDULABLE = {"steps", "decay_from"}  # a run can be lengthened or cut short


def train(recipe: Recipe, data: list[str], out: Path, process: Process, workers: int = 0) -> None:
    """Train, or carry on the run in `out`. At the end `out` is a checkpoint."""
    check_writable(out)
    state, log, settings = out / "state.safetensors", out / "log.jsonl", asdict(recipe) | {"data": data}
    start = _resume_step(state, settings) if state.exists() else 0
    if not start and (out / "model.safetensors").exists():
        raise FileExistsError(f"{out} already holds weights; choose another folder")
    model, lora_rank = _starting_model(recipe)
    objective: nn.Module = Objective(model.to(process.device).train())
    optimisers = make_optimisers(model, recipe)
    if start:
        load_state(state, model, optimisers)

    if process.rank:  # the first process unpacks the videos for all
        process.wait_for_all()
    corpus = read_corpus(data, recipe, out / UNPACKED)
    if not process.rank:
        process.wait_for_all()
        write_text(log, "".join(log.read_text().splitlines(keepends=True)[:start]) if start and log.exists() else "")
    steps = Steps(Stage(corpus, recipe, model.config), process.rank, process.world)
    on_gpu, remaining = process.device.type == "cuda", range(start, recipe.steps)
    loader = DataLoader(steps, batch_size=None, sampler=remaining, num_workers=workers, pin_memory=on_gpu)
    if process.world > 1:
        objective = nn.parallel.DistributedDataParallel(objective, broadcast_buffers=False)

    precision = mixed_precision(process.device) if recipe.mixed_precision else nullcontext()
    saved = time.monotonic()
    bar = tqdm(loader, "training", recipe.steps, initial=start, disable=process.rank > 0, mininterval=1)
    for done, batches in enumerate(bar, start + 1):
        with precision:
            terms = objective([Batch(*(t.to(process.device, non_blocking=True) for t in batch)) for batch in batches])
        terms["loss"].backward()
        nn.utils.clip_grad_norm_(model.parameters(), recipe.max_gradient_norm, error_if_nonfinite=True)
        for optimiser in optimisers:
            for group in optimiser.param_groups:
                group["lr"] = group["peak_lr"] * recipe.rate_scale(done - 1)
            with precision:  # for Muon's matrix products
                optimiser.step()
            optimiser.zero_grad()
        if process.rank:
            continue
        record = {name: round(value.item(), 4) for name, value in terms.items()}
        bar.set_postfix(loss=record["loss"], refresh=False)
        with log.open("a") as file:
            print(json.dumps({"step": done} | record), file=file)
        if done in (1, recipe.steps) or time.monotonic() - saved > SAVE_EVERY_SECONDS:
            save_state(state, done, settings, model, optimisers)
            saved = time.monotonic()

    if not process.rank:
        card = _card(recipe)
        save_model(merge_lora(model), out, card)
        if lora_rank:
            save_model(model, out / "adapter", card, lora_rank)
        shutil.rmtree(out / UNPACKED, ignore_errors=True)  # or publishing the folder would publish the footage


def mixed_precision(device: torch.device) -> AbstractContextManager[object]:
    """bfloat16 where the hardware has it. Elsewhere it is emulated, which is slower than float32."""
    can_tell = device.type == "cpu" and hasattr(torch.cpu, "get_capabilities")  # older releases of torch cannot
    on_fast_cpu = can_tell and torch.cpu.get_capabilities().get("avx512_bf16")
    return torch.autocast(device.type, torch.bfloat16) if on_fast_cpu or device.type == "cuda" else nullcontext()


def _starting_model(recipe: Recipe) -> tuple[APTrack, int]:
    """The model, and the rank of the adapter that it can be stored as (0 if it has left its backbone behind)."""
    torch.manual_seed(recipe.seed)
    if recipe.init:
        if recipe.model:
            raise ValueError("model settings cannot change a checkpoint's shape; leave out init or those settings")
        model, rank = load_trainable(_init_source(recipe.init))
        if rank == recipe.lora_rank:
            return model, rank
        model = merge_lora(model)
    else:
        try:
            config = replace(PRESETS[recipe.preset], **recipe.model)
        except (KeyError, TypeError) as error:
            raise ValueError(f"unknown preset or model setting ({error}); presets: {', '.join(PRESETS)}") from error
        model = from_backbone(config)
    if recipe.lora_rank:
        add_lora(model, recipe.lora_rank)
    return model, 0 if recipe.init else recipe.lora_rank


def _init_source(init: str) -> str | Path:
    return DEFAULT_WEIGHTS if init == "default" else init


def _resume_step(state: Path, settings: dict[str, Any]) -> int:
    step, earlier = read_progress(state)
    if changed := [key for key in earlier if earlier[key] != settings[key] and key not in RESCHEDULABLE]:
        raise ValueError(
            f"{state.parent} holds a run with other settings ({', '.join(changed)}); choose another folder"
        )
    if step > settings["steps"]:
        raise ValueError(f"{state.parent} holds a run of {step} steps, which is more than the recipe's")
    return step


def _card(recipe: Recipe) -> str:
    card = (
        "---\nlibrary_name: aptrack\n---\n\n# APTrack weights\n\nLoad with `aptrack.Tracker.from_pretrained`. "
        "The terms of the training data apply. Trained by `aptrack train` with this recipe:\n\n"
        f"```json\n{json.dumps(asdict(replace(recipe, init=recipe.init and Path(recipe.init).name)), indent=2)}\n```\n"
    )
    if recipe.init:
        earlier = read_card(_init_source(recipe.init)).split("---\n", 2)[-1]
        card += f"\nWhat follows describes the weights that this run started from.\n{earlier}"
    return card
