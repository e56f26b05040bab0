"""The examples run as written. test_backends.py runs the one that needs an export."""

import json
import re
import runpy
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import write_images, write_sequence
from huggingface_hub import snapshot_download

from aptrack.boxes import iou
from aptrack.datasets import read_dataset

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def output(loaded, capsys):
    def run(name):
        runpy.run_path(str(EXAMPLES / name))
        return capsys.readouterr().out.splitlines()

    return run


def numbers(line):
    return np.array(re.findall(r"\d+\.?\d*", line), float)


def test_quickstart(output, scene):
    assert numbers(output("quickstart.py")[-1])[:4] == pytest.approx(scene.box(39), abs=12)


def test_many_targets(output, scene):
    assert numbers(output("many_targets.py")[-1]) == pytest.approx([*scene.box(19), 449, 35, 70, 50], abs=10)


def test_event_camera(output):
    assert numbers(output("event_camera.py")[-1]) == pytest.approx([127, 70, 43, 40], abs=8)


def test_model_label(loaded, frames, scene, tmp_path, monkeypatch):
    try:
        snapshot_download("facebook/sam2.1-hiera-tiny", allow_patterns=["config.json", "model.safetensors"])
    except OSError as error:
        pytest.skip(f"needs SAM 2 from the Hugging Face Hub: {error}")
    boxes, data, out = [scene.box(index) for index in range(2)], tmp_path / "data", tmp_path / "out"
    write_sequence(data / "clips" / "boxed", "clips", frames(2), boxes)
    write_images(data / "unlabelled" / "bare" / "rgb", [rgb for rgb, _ in frames(2)])
    (seeds := tmp_path / "seeds.json").write_text(json.dumps({"bare": boxes[:1]}))
    monkeypatch.setattr(sys, "argv", ["model_label.py", str(data), str(out), "--seeds", str(seeds)])
    runpy.run_path(str(EXAMPLES / "model_label.py"))
    clips = read_dataset(out / "clips", "clips")
    assert [clip.name for clip in clips] == ["bare-0", "boxed-1"]
    assert all(clip.masks and iou(clip.boxes, boxes).min() > 0.85 for clip in clips)


def test_compare_with_csrt(output):
    if not hasattr(cv2, "TrackerCSRT"):
        with pytest.raises(SystemExit, match="opencv-contrib-python-headless"):
            output("compare_with_csrt.py")
        return
    ours, theirs = output("compare_with_csrt.py")
    assert numbers(ours)[0] > numbers(theirs)[0]
