import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import boxes_of, command, follow, overlaps, run_python, write_video

from aptrack import Tracker, track_many
from aptrack.checkpoints import load_model, save_model
from aptrack.cli import main
from aptrack.model import PRESETS, APTrack
from aptrack.runtime.onnx_runtime import OnnxBackend

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    assert main(["export", str(folder)]) == 0
    return folder


def test_int8_is_the_default_and_tracks_like_fp32(loaded, frames, scene):
    assert [tracker.backend for tracker in loaded] == ["onnxruntime", "torch"]
    int8, fp32 = (overlaps(follow(tracker.spawn(), frames(21), scene.box(0)), scene) for tracker in loaded)
    assert int8.mean() == pytest.approx(fp32.mean(), abs=0.015)


def test_without_the_extra_auto_is_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert Tracker(device="cpu", threads=3).backend == "torch"
    with pytest.raises(ValueError, match=r"aptrack\[onnx\]"):
        Tracker(device="cpu", threads=3, backend="onnxruntime")


def test_the_fp32_export_matches_torch_across_template_updates(exported, loaded, frames, scene):
    graphs = {name: (exported / f"{name}.onnx").read_bytes() for name in ("template", "search")}
    assert os.fsencode(sys.prefix) not in graphs["search"]
    tracker = loaded[1].spawn()
    expected = boxes_of(follow(tracker, frames(51), scene.box(0)))
    tracker._backend = OnnxBackend(load_model(), None, graphs)
    assert boxes_of(follow(tracker, frames(51), scene.box(0))) == pytest.approx(expected, abs=1)
    assert tracker.template_updates >= 8


def test_the_export_tracks_without_aptrack_or_torch(exported, frames, scene, tmp_path):
    assert json.loads((exported / "contract.json").read_text())["precision"] == "fp32"
    for name, images in zip(("rgb", "x"), zip(*frames(21), strict=True), strict=True):
        write_video(tmp_path / f"{name}.mkv", images)
    script = (
        "import sys, runpy; sys.modules.update(torch=None, aptrack=None); sys.argv.pop(0); runpy.run_path(sys.argv[0])"
    )
    sources = tmp_path / "rgb.mkv", tmp_path / "x.mkv"
    output = run_python("-c", script, EXAMPLES / "exported_onnx.py", exported, *sources, *scene.box(0))
    boxes = np.loadtxt(output.splitlines(), delimiter=",")
    assert boxes[:, :4] == pytest.approx(np.array([scene.box(index) for index in range(1, 21)]), abs=8)


def test_the_graph_cache_survives_a_race_and_damage(tmp_path, monkeypatch, frames, scene):
    # Joint attention, so that the paper's kind of model is exported too.
    torch.manual_seed(0)
    config = replace(
        PRESETS["paper"], width=320, depth=1, ami_after=(), search_size=56, template_size=28, head_width=16
    )
    save_model(APTrack(config), tmp_path / "weights", "card")
    monkeypatch.setenv("APTRACK_CACHE", str(cache := tmp_path / "cache"))
    script = f"import aptrack; aptrack.Tracker({str(tmp_path / 'weights')!r}, backend='onnxruntime')"
    racers = [subprocess.Popen(command("-c", script)) for _ in range(2)]
    assert [racer.wait() for racer in racers] == [0, 0]
    search, template = sorted(cache.iterdir())

    def run():
        return follow(Tracker(tmp_path / "weights", backend="onnxruntime"), frames(3), scene.box(0))

    written, expected = search.stat().st_mtime_ns, run()
    damaged = template.read_bytes()[:5000] + bytes(99) + template.read_bytes()[5099:]
    template.write_bytes(damaged)
    assert run() == expected
    assert template.read_bytes() != damaged and search.stat().st_mtime_ns == written


def test_other_weights_get_other_graphs():
    from aptrack.runtime.graph_cache import _key

    model = load_model()
    before = _key(model)
    model.head.out.bias.data[0] += 1e-3
    assert _key(model) != before


def test_threads_limits_our_work_and_not_the_hosts(frames, scene):
    hosts, seen = torch.get_num_threads(), []
    tracker = Tracker(device="cpu", backend="torch", threads=hosts + 1)
    tracker._backend.search_graph.register_forward_hook(lambda *_: seen.append(torch.get_num_threads()))
    follow(tracker, frames(2), scene.box(0))
    assert set(seen) == {hosts + 1}
    with ThreadPoolExecutor(1) as new_thread:
        assert torch.get_num_threads() == new_thread.submit(torch.get_num_threads).result() == hosts


def test_int8_gives_the_same_boxes_on_any_number_of_threads(tracker, frames, scene):
    alone = Tracker(device="cpu", threads=1)
    assert follow(alone, frames(7), scene.box(0)) == follow(tracker, frames(7), scene.box(0))


@pytest.mark.parametrize(("device", "backend"), [("cuda", "auto"), ("cuda", "cuda-graphs"), ("mps", "auto")])
def test_a_gpu_tracks_like_the_cpu(loaded, frames, scene, device, backend):
    if not getattr(torch, device).is_available():
        pytest.skip(f"needs a {device} device")
    expected = boxes_of(follow(loaded[1].spawn(), frames(21), scene.box(0)))
    tracker = Tracker(device=device, backend=backend)
    assert boxes_of(follow(tracker, frames(21), scene.box(0))) == pytest.approx(expected, abs=1.5)
    trackers = [tracker.spawn() for _ in range(3)]
    for each in trackers:
        each.init(*frames(1)[0], scene.box(0))
    for pair, box in zip(frames(21)[1:], expected, strict=True):
        assert boxes_of(track_many(trackers, *pair)) == pytest.approx(np.tile(box, (3, 1)), abs=1.5)
