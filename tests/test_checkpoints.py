import hashlib
import json
import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from helpers import follow, run_python
from safetensors.torch import load_file, save_file

from aptrack import CheckpointError, Tracker
from aptrack.checkpoints import DEFAULT_WEIGHTS, fingerprint, load_model


@pytest.fixture(scope="module")
def saved(loaded, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved") / "new folder é"
    loaded[0].save_pretrained(folder)
    return folder


@pytest.fixture
def hub(saved):
    """A Hub on loopback that serves the saved folder as org/tracker, and lists what it was asked for."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append(self.path)
            path = saved / self.path.rpartition("/")[2]
            found = self.path.startswith("/org/tracker/resolve/") and path.is_file()
            body = path.read_bytes() if found else b""
            self.send_response(200 if found else 404)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()


def test_a_saved_folder_tracks_exactly_as_the_original(saved, tracker, frames, scene):
    assert sorted(path.name for path in saved.iterdir()) == ["README.md", "config.json", "model.safetensors"]
    assert "research" in (saved / "README.md").read_text(encoding="utf-8")
    restored = Tracker.from_pretrained(saved, device="cpu")
    assert follow(restored, frames(7), scene.box(0)) == follow(tracker, frames(7), scene.box(0))


def test_a_hub_repository_is_fetched_once_and_a_missing_backbone_says_what_to_do(hub, tmp_path):
    endpoint, requests = hub
    environment = os.environ | {
        "HF_ENDPOINT": endpoint,
        "HF_HUB_CACHE": str(tmp_path),
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
    }
    script = """
import aptrack, aptrack.checkpoints
tracker = aptrack.Tracker.from_pretrained("org/tracker", revision="v1", device="cpu", backend="torch")
print(aptrack.checkpoints.fingerprint(tracker._backend.model))
try:
    aptrack.Tracker()
except aptrack.CheckpointError as error:
    print(error)
"""
    digest, error = run_python("-c", script, env=environment).splitlines()
    assert digest == fingerprint(load_model())
    assert "facebook/dinov2-small" in error and "save_pretrained" in error
    assert "/org/tracker/resolve/v1/model.safetensors" in requests

    requests.clear()
    run_python("-c", script.partition("try:")[0], env=environment)
    assert not requests


def test_a_warm_start_opens_no_connection(loaded):
    script = """
import sys
sys.addaudithook(lambda event, _: sys.exit(event) if event in ("socket.connect", "socket.getaddrinfo") else None)
import aptrack
print(aptrack.Tracker(device="cpu").backend)
"""
    assert run_python("-c", script).strip() == "onnxruntime"


def edit_config(folder, **changes):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | changes))


def edit_tensors(folder, change):
    tensors = {name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()}
    change(tensors)
    save_file(tensors, folder / "model.safetensors")


DAMAGE = {
    "no weights": (lambda f: (f / "model.safetensors").unlink(), "has no model.safetensors"),
    "no config": (lambda f: (f / "config.json").unlink(), "has no config.json"),
    "no folder": (shutil.rmtree, "is not a folder"),
    "truncated": (lambda f: os.truncate(f / "model.safetensors", 99_999), "truncated"),
    "newer": (lambda f: edit_config(f, format_version=2), "upgrade aptrack"),
    "another model's": (lambda f: (f / "config.json").write_text('{"model_type": "bert"}'), "not an aptrack config"),
    "another shape": (lambda f: edit_config(f, model={"head_width": 64}), "does not match"),
    "missing tensor": (lambda f: edit_tensors(f, lambda t: t.pop("head.out.bias")), "head.out.bias"),
    "extra tensor": (lambda f: edit_tensors(f, lambda t: t.update(stray=torch.ones(1))), "stray"),
    "NaN": (lambda f: edit_tensors(f, lambda t: t["head.out.bias"].fill_(torch.nan)), "NaN"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_bad_checkpoint_is_refused(damage, tmp_path):
    folder = shutil.copytree(DEFAULT_WEIGHTS, tmp_path / "weights")
    DAMAGE[damage][0](folder)
    with pytest.raises(CheckpointError, match=DAMAGE[damage][1]):
        Tracker.from_pretrained(str(folder))


def test_saving_spares_other_peoples_files(tracker, tmp_path):
    (tmp_path / "README.md").write_text("my project")
    with pytest.raises(FileExistsError, match="README.md"):
        tracker.save_pretrained(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["my project"]


def test_loading_leaves_the_callers_random_numbers_alone():
    before = torch.get_rng_state()
    load_model()
    assert torch.equal(before, torch.get_rng_state())


def test_the_shipped_tensors_are_small():
    assert (DEFAULT_WEIGHTS / "model.safetensors").stat().st_size <= 16e6
