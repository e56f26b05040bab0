import json
import math
import shutil
import subprocess
import time

import cv2
import numpy as np
import pytest
import torch
from helpers import TINY, command, follow, overlaps, run_python, write_images, write_sequence, write_video
from safetensors.torch import load_file

from aptrack import Box, Tracker
from aptrack.boxes import iou
from aptrack.checkpoints import load_model
from aptrack.cli import main
from aptrack.model import PRESETS
from aptrack.model.head import Prediction
from aptrack.training.corpus import read_corpus
from aptrack.training.loss import WEIGHTS, terms
from aptrack.training.recipe import Recipe
from aptrack.training.samples import Batch, Steps
from aptrack.training.scenes import Stage


@pytest.fixture(scope="module")
def data(frames, scene, tmp_path_factory):
    """A folder with every kind of training data."""
    root, boxes = tmp_path_factory.mktemp("data"), [scene.box(index) for index in range(6)]
    write_sequence(root / "clips" / "paired", "clips", frames(6), boxes)
    for folder, name, sensor in (("clips/rgb", "rgb", 0), ("clips/thermal", "x", 1), ("unlabelled/u", "rgb", 0)):
        (root / folder).mkdir(parents=True)
        write_video(root / folder / f"{name}.mp4", [pair[sensor] for pair in frames(6)], "mp4v")
        np.savetxt(root / folder / "groundtruth.txt", boxes, delimiter=",")
    for collection, kinds in (("masked", ("rgb", "mask")), ("boxed", ("rgb", "x")), ("both", ("rgb", "x", "mask"))):
        for kind in kinds:
            images = [
                {"rgb": rgb, "x": x, "mask": (x > 158).view(np.uint8) * (np.arange(480) > 150)[:, None]}[kind]
                for rgb, x in frames(2)
            ]
            write_images(root / "stills" / collection / kind, images)
    (root / "stills" / "boxed" / "boxes.json").write_text(json.dumps({"0": [boxes[0]]}))
    return root


def arguments(data, out, *settings):
    return ["train", str(data), "--out", str(out), "--device", "cpu", *TINY, *(f"--set={s}" for s in settings)]


def log_of(out):
    return [json.loads(line) for line in (out / "log.jsonl").read_text().splitlines()]


def test_the_loss_is_equation_11():
    assert [WEIGHTS[name] for name in ("focal", "l1", "giou")] == [1, 5, 2]
    cells = torch.tensor([(x, y) for y in (0.25, 0.75) for x in (0.25, 0.75)])
    logits = torch.tensor([[1.0, -1, 0, -2]] * 2)
    prediction = Prediction(
        logits, torch.tensor([0.2, 0.1, 0.4, 0.2]).expand(2, 4, 4), logits, logits, torch.zeros(2, 1, 8, 8)
    )
    truth = torch.tensor([[0.1, 0.15, 0.3, 0.2]] * 2)
    found = terms(
        prediction,
        Batch(None, None, None, truth, torch.tensor([True, False]), torch.tensor([True] * 2), torch.zeros(2, 2, 8, 8)),
        cells,
    )

    chances = [1 / (1 + math.exp(-logit)) for logit in logits[0]]
    near = [math.exp(-squared / (2 * 0.75**2)) for squared in (0, 1, 1, 2)]
    misses = [-(p**2) * math.log(1 - p) for p in chances]
    focal = -((1 - chances[0]) ** 2) * math.log(chances[0]) + sum(
        (1 - g) ** 4 * m for g, m in zip(near, misses, strict=True)
    )
    shared, union, hull = 0.2 * 0.15, 0.08 + 0.06 - 0.03, 0.5 * 0.25
    assert found["focal"].tolist() == pytest.approx([focal, sum(misses)], rel=1e-5)
    assert found["l1"].tolist() == pytest.approx([(0.1 + 0.05 + 0.2 + 0.05) / 4, 0], rel=1e-5)
    assert found["giou"].tolist() == pytest.approx([1 - shared / union + (hull - union) / hull, 0], rel=1e-5)


def test_the_label_is_where_the_target_is(tmp_path):
    picture = np.full((300, 400, 3), 30, np.uint8)
    picture[100:160, 150:190] = 220
    write_sequence(tmp_path / "clip", "clips", [(picture, picture[::2, ::2, 0])] * 2, [(150, 100, 40, 60)] * 2)
    recipe = Recipe.load("paper")
    steps = Steps(Stage(read_corpus([str(tmp_path)], recipe, tmp_path), recipe, PRESETS["default"]))
    for step in range(20):
        sample = steps.sample(step, 2, 0)
        label = np.array(Box(*sample.box.tolist()).clipped(1, 1)) * 154
        for search in sample.search.numpy():
            assert iou(cv2.boundingRect((search[..., 0] > 135).view(np.uint8)), label) > 0.85


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_events_of_a_clip_show_its_real_motion(tmp_path, dtype):
    boxes, pictures = [(150 + 8 * index, 100, 40, 60) for index in range(3)], np.full((3, 300, 400), 30, dtype)
    for picture, (x, y, w, h) in zip(pictures, boxes, strict=True):
        picture[y : y + h, x : x + w] = 220
    write_images(tmp_path / "clip" / "x", pictures)
    np.savetxt(tmp_path / "clip" / "groundtruth.txt", boxes, delimiter=",")
    recipe = Recipe.load("paper", ["event_pairs=1"])
    steps = Steps(Stage(read_corpus([str(tmp_path)], recipe, tmp_path), recipe, PRESETS["default"]))
    found = []
    for step in range(20):
        sample = steps.sample(step, 2, 0)
        red, _, blue = sample.search[1].numpy().astype(int).transpose(2, 0, 1)
        # Where a bright target has just arrived it sets off ON events, and OFF ones where it has left.
        bands = [cv2.erode((side > 100).view(np.uint8), np.ones((3, 3))) for side in (red - blue, blue - red)]
        if all(band.any() for band in bands):
            x, y, w, h = np.array(Box(*sample.box.tolist()).clipped(1, 1) * np.array(154)).round().astype(int)
            found.append([band[y : y + h, x : x + w].sum() / band.sum() for band in bands])
    assert len(found) >= 8
    assert np.mean(found, axis=0) == pytest.approx([1, 0], abs=0.15)


def test_a_part_is_labelled_inside_its_object(tmp_path):
    mask = np.zeros((400, 400), np.uint8)
    mask[150:250, 160:240] = 1
    write_images(tmp_path / "stills" / "s" / "mask", [mask])
    write_images(tmp_path / "stills" / "s" / "rgb", [np.dstack([30 + 190 * mask] * 3)])
    recipe = Recipe.load("paper", ['mix={"parts": 1}'])
    steps = Steps(Stage(read_corpus([str(tmp_path)], recipe, tmp_path), recipe, PRESETS["default"]))
    for step in range(20):
        sample = steps.sample(step, 1, 0)
        whole, part = sample.search[0, ..., 0].numpy() > 125, sample.silhouette[0].numpy() > 127
        assert whole[part].mean() > 0.9
        assert part.sum() < 0.5 * whole.sum()
        assert iou(cv2.boundingRect(part.view(np.uint8)), np.array(Box(*sample.box.tolist()).clipped(1, 1)) * 154) > 0.8


@pytest.mark.parametrize("name", ["default", "events"])
def test_samples_are_seeded_varied_and_sometimes_empty(data, tmp_path, name):
    recipe = Recipe.load(name)
    steps = Steps(Stage(read_corpus([str(data)], recipe, tmp_path), recipe, PRESETS["default"]))
    batches = [batch for step in range(5) for batch in steps[step]]
    assert all(torch.equal(a, b) for a, b in zip(steps[0][0], batches[0], strict=True))
    assert not torch.equal(batches[0].search, batches[2].search)
    assert 0.7 < torch.cat([batch.present for batch in batches]).float().mean() < 0.97


def test_a_target_hidden_behind_another_is_not_taught(frames, tmp_path):
    write_sequence(tmp_path / "crowd", "clips", frames(3), [(100, 100, 40, 90)] * 3)
    nearer = [(300, 90, 60, 130), (95, 90, 60, 130), (130, 90, 60, 130)]
    np.savetxt(tmp_path / "crowd" / "groundtruth_2.txt", nearer, delimiter=",")
    behind, in_front = read_corpus([str(tmp_path)], Recipe(), tmp_path).clips
    assert behind.shots == in_front.shots[::2] and len(in_front.shots) == 3


def test_a_killed_run_ends_with_the_same_weights(data, tmp_path):
    script = (
        "import sys, aptrack.cli as c, aptrack.training.loop as l; l.SAVE_EVERY_SECONDS = 0.2; c.main(sys.argv[1:])"
    )
    with subprocess.Popen(command("-c", script, *arguments(data, killed := tmp_path / "killed", "steps=16"))) as run:
        while run.poll() is None and not (
            (killed / "log.jsonl").exists() and (killed / "log.jsonl").stat().st_size > 600
        ):
            time.sleep(0.01)
        run.kill()
    assert not (killed / "model.safetensors").exists()
    for out in (killed, tmp_path / "whole"):
        assert main(arguments(data, out, "steps=16")) == 0
    assert (killed / "model.safetensors").read_bytes() == (tmp_path / "whole" / "model.safetensors").read_bytes()
    assert log_of(killed) == log_of(tmp_path / "whole")

    weights, adapter = load_model(killed).state_dict(), load_model(killed / "adapter").state_dict()
    assert weights["ami.2.gate"].any()
    torch.testing.assert_close(adapter, weights, atol=2e-3, rtol=2e-3)
    assert main(arguments(data, killed, "steps=16", "seed=1")) == 1


def test_two_processes_get_the_gradients_of_one(data, tmp_path):
    # After one step, each optimiser's running mean is a fixed share of the gradient.
    settings = "steps=1", "max_gradient_norm=1e9", "mixed_precision=false"
    assert main(arguments(data, tmp_path / "one", *settings)) == 0
    run_python("-m", "aptrack", *arguments(data, tmp_path / "two", *settings), processes=2)
    one, two = (load_file(tmp_path / name / "state.safetensors") for name in ("one", "two"))
    gradients = [name for name in one if name.endswith(("/exp_avg", "/momentum")) and one[name].any()]
    assert len(gradients) > 25
    for name in gradients:
        assert (one[name] - two[name]).norm() <= 1e-3 * one[name].norm() + 1e-8, name


@pytest.mark.parametrize(
    "ablation", ["model.ami_after=[]", "model.perceptor=false", "model.ami_tokens=0", "model.ami_tokens=64"]
)
def test_the_ablations_train_and_load(data, tmp_path, frames, scene, ablation):
    assert main(arguments(data / "clips" / "paired", tmp_path, "steps=1", ablation)) == 0
    key, value = ablation.removeprefix("model.").split("=")
    assert json.loads((tmp_path / "config.json").read_text())["model"][key] == json.loads(value)
    assert len(follow(Tracker(tmp_path, backend="torch"), frames(2), scene.box(0))) == 1


def test_the_paper_recipe_learns_from_its_three_layouts(frames, scene, tmp_path):
    recipe = Recipe.load("paper")
    assert recipe.steps * recipe.pairs == 20 * 60_000 and (recipe.ami_rate, recipe.backbone_rate) == (1e-4, 1e-5)
    assert [recipe.rate_scale(step) for step in (0, 37_499, 37_500)] == [1, 1, 0.1]
    layouts, boxes = ("lasher", "visevent", "depthtrack"), [scene.box(index) for index in range(4)]
    roots = [f"{name}={write_sequence(tmp_path / name / 's', name, frames(4), boxes).parent}" for name in layouts]
    assert len(read_corpus(roots, recipe, tmp_path).clips) == 3
    small = [
        *TINY[:6],
        *(
            f"--set={s}"
            for s in (
                "preset=default",
                "model.joint=true",
                "model.solo_blocks=0",
                "steps=40",
                "pairs=4",
                "head_rate=1e-3",
            )
        ),
    ]
    assert main(["train", *roots, "--recipe", "paper", "--out", str(tmp_path / "out"), *small]) == 0
    losses = [row["loss"] for row in log_of(tmp_path / "out")]
    assert np.mean(losses[-10:]) < 0.85 * np.mean(losses[:10])


def test_fine_tuning_starts_from_the_default_weights(data, tmp_path, frames, scene):
    clip = shutil.copytree(data / "clips" / "paired", tmp_path / "mine" / "clip")
    assert (
        main(["train", str(clip.parent), "--recipe", "finetune", "--set", "steps=2", "--out", str(tmp_path / "out")])
        == 0
    )
    tuned = Tracker.from_pretrained(tmp_path / "out", backend="torch")
    assert overlaps(follow(tuned, frames(6), scene.box(0)), scene).min() > 0.7
    assert not torch.equal(load_model(tmp_path / "out").head.out.weight, load_model().head.out.weight)
    assert "research" in (tmp_path / "out" / "README.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("step=3", "unknown setting 'step'"),
        ("steps=many", "must be a number"),
        ("model.wide=1", "model setting"),
        ("event_pairs=99", "cannot exceed"),
        ("mix.tv=1", "unknown kind"),
    ],
)
def test_a_bad_setting_is_named(data, tmp_path, capsys, setting, message):
    assert main(arguments(data, tmp_path, setting)) == 1
    assert message in capsys.readouterr().err
