import csv
import functools
import json
import re
import signal
import subprocess
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import pytest
from helpers import boxes_of, command, follow, run_python, write_images, write_video
from PIL import Image

from aptrack.boxes import iou
from aptrack.cli import main
from aptrack.io.sources import open_source

BOX = "101.3,222,84,56"
LENGTH = 12  # past 10, where plain sorting goes wrong


@pytest.fixture
def clip(loaded, frames, tmp_path, monkeypatch):
    """Folders rgb/ and x/ in the working directory."""
    monkeypatch.chdir(tmp_path)
    for name, images in zip(("rgb", "x"), zip(*frames(LENGTH), strict=True), strict=True):
        write_images(tmp_path / name, images)
    return tmp_path


@pytest.fixture(scope="module")
def expected(loaded, frames):
    box = np.array(BOX.split(","), float)
    return np.vstack([box, boxes_of(follow(loaded[0].spawn(), frames(LENGTH), box))])


def track(*arguments):
    return main(["track", *map(str, arguments), "--device", "cpu"])


def refused(capfd, message, *arguments):
    assert track(*arguments) == 1
    [line] = capfd.readouterr().err.splitlines()
    assert line.startswith("aptrack: error: ") and re.search(message, line), line


def rows(path):
    return np.loadtxt(path, delimiter=",", ndmin=2)


def test_help_does_not_import_torch():
    script = "import sys; sys.modules.update(torch=None, cv2=None); from aptrack.cli import main; main(['--help'])"
    assert "demo" in run_python("-c", script)


def test_demo(loaded, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo"]) == 0
    assert float(re.search(r"true box: ([\d.]+);", capsys.readouterr().out)[1]) > 0.75
    assert sum(1 for _ in open_source("aptrack-demo.webm")) == 150


@pytest.mark.parametrize("video", ["out.webm", "out.mp4", "OUT.AVI"])
def test_rows_are_the_apis_and_the_video_shows_the_box_on_both_sensors(clip, expected, video):
    assert track("rgb", "x", "--box", BOX, "--out", "boxes.txt", "--video", video) == 0
    assert rows("boxes.txt") == pytest.approx(expected, abs=0.006)
    pictures = list(open_source(video))
    assert len(pictures) == LENGTH
    for panel in np.hsplit(pictures[-1].astype(int), 2):
        x, y, w, h = (expected[-1] * len(panel) / 480).round().astype(int)
        bottom_edge = panel[y + h, x : x + w].mean(axis=0)
        assert bottom_edge[1] > bottom_edge[[0, 2]].max() + 50


@pytest.mark.parametrize(("asked", "height"), [("241", 240), ("2000", 480)])
def test_the_video_has_the_height_asked_for_up_to_the_frames(clip, asked, height):
    assert track("rgb", "x", "--box", BOX, "--video", "v.webm", "--video-height", asked) == 0
    assert {picture.shape for picture in open_source("v.webm")} == {(height, height * 8 // 3, 3)}


def test_several_targets_in_each_format(clip, expected, capsys):
    boxes = "--box", BOX, "--box", "-10,300,80,60"
    for out in (["--out", "b.txt"], ["--out", "b.csv"], ["--out", "b.jsonl"], []):
        assert track("rgb", "x", *boxes, *out) == 0
    assert capsys.readouterr().out == (clip / "b.csv").read_text()
    assert rows("b.txt") == pytest.approx(expected, abs=0.006)
    assert rows("b_2.txt")[0].tolist() == [0, 300, 70, 60]
    table = list(csv.DictReader((clip / "b.csv").read_text().splitlines()))
    records = [json.loads(line) for line in (clip / "b.jsonl").read_text().splitlines()]
    assert [{key: float(value) for key, value in row.items()} for row in table] == records
    assert list(records[0]) == ["frame", "target", "x", "y", "w", "h", "score", "lost"]
    assert [(r["frame"], r["target"]) for r in records] == [(n, t) for n in range(LENGTH) for t in (1, 2)]


def arrays(folder, images):
    folder.mkdir()
    for index, image in enumerate(images):
        np.save(folder / f"{index}.npy", image)
    return folder


def cluttered(folder, images):
    write_images(folder, images, "кадр {}.PNG")
    for name in ("._кадр 0.PNG", ".DS_Store", "Thumbs.db", "notes.txt"):
        (folder / name).write_text("not a frame")
    return folder


def timestamped(folder, images):
    for index, image in enumerate(images):
        write_images(folder, [image], f"{1700000000 + index / 8}.png")
    return folder


STORES = {
    "x.png.d": write_images,
    "tiffs": lambda path, images: write_images(path, [image.astype(np.float32) for image in images], "{}.tiff"),
    "arrays": arrays,
    "тепловизор": cluttered,
    "timestamps": timestamped,
    "x.mkv": write_video,
    "x.npy": lambda path, images: np.save(path, images) or path,
    "x.tif": lambda path, images: cv2.imwritemulti(str(path), images) and path,
}


@pytest.mark.parametrize("store", STORES)
def test_16_bit_frames_arrive_whole_and_in_order(tmp_path, store):
    images = list(np.random.default_rng(0).integers(7000, 9000, (LENGTH, 16, 24), np.uint16))
    assert np.array_equal(list(open_source(STORES[store](tmp_path / store, images))), images)


def test_a_long_tiff_is_not_reopened_for_every_page(tmp_path, monkeypatch):
    cv2.imwritemulti(str(tmp_path / "x.tif"), [np.full((8, 8), page, np.uint16) for page in range(300)])
    reads, read = [], cv2.imreadmulti
    monkeypatch.setattr(cv2, "imreadmulti", lambda *given, **named: reads.append(1) or read(*given, **named))
    assert [page[0, 0] for page in open_source(tmp_path / "x.tif")] == list(range(300))
    assert len(reads) == 2


def test_a_photo_is_turned_as_its_exif_says(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (40, 20), (250, 0, 0)).save(tmp_path / "0.jpg", exif=exif)
    [frame] = open_source(tmp_path)
    assert frame.shape == (40, 20, 3) and frame[0, 0, 0] > 240


def test_a_stream_url_and_no_x(clip, frames, scene):
    write_video(clip / "rgb.mkv", [rgb for rgb, _ in frames(LENGTH)])
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=clip)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        assert track(f"http://127.0.0.1:{server.server_port}/rgb.mkv", "-", "--box", BOX, "--out", "b.txt") == 0
        with pytest.raises(ValueError, match=r"cannot open http://127.0.0.1:\d+/gone as"):
            open_source(f"http://me:secret@127.0.0.1:{server.server_port}/gone?token=secret")
        server.shutdown()
    assert iou(rows("b.txt"), [scene.box(index) for index in range(LENGTH)]).min() > 0.7


def test_a_number_is_a_camera(clip, frames, expected, monkeypatch):
    camera, capture = write_video(clip / "camera.mkv", [rgb for rgb, _ in frames(LENGTH)]), cv2.VideoCapture
    monkeypatch.setattr(cv2, "VideoCapture", lambda index, *settings: capture({2: str(camera)}[index]))
    assert track("2", "x", "--box", BOX, "--out", "b.txt") == 0
    assert rows("b.txt") == pytest.approx(expected, abs=0.006)


def test_alignment_comes_from_a_file(clip, frames, scene, capfd):
    write_images(clip / "narrow", [x[:, 50:450] for _, x in frames(LENGTH)])
    refused(capfd, "aspect ratios.*--alignment", "rgb", "narrow", "--box", BOX)
    np.savetxt("h.txt", [[1, 0, 50], [0, 1, 0], [0, 0, 1]])
    assert track("rgb", "narrow", "--box", BOX, "--alignment", "h.txt", "--out", "b.txt", "--video", "v.mp4") == 0
    assert iou(rows("b.txt")[-1], scene.box(LENGTH - 1)) > 0.7


def test_without_a_box_it_writes_a_grid(clip, frames, capfd):
    refused(capfd, r"first_frame\.png.*--box x,y,w,h", "rgb", "x")
    grid = np.asarray(Image.open("first_frame.png"))
    changed = (grid != frames(1)[0][0]).any(axis=2)
    assert changed[100].all() and changed[:, 200].all() and not changed[110:140, 210:240].any()
    refused(capfd, r"first_frame_2\.png", "rgb", "x")


@pytest.mark.parametrize(
    ("message", "arguments"),
    [
        ("both -", ["-", "-"]),
        ("nowhere does not exist", ["nowhere", "x"]),
        ("RGB has 12 frames and X has 3", ["rgb", "short"]),
        ("cannot open old.txt", ["old.txt", "-"]),
        ("outside the 640x480 frame", ["rgb", "x", "--box", "900,9,9,9"]),
        ("no folder", ["rgb", "x", "--video", "missing/v.webm"]),
        ("must end in .webm", ["rgb", "x", "--video", "v.gif"]),
        ("must end in .txt", ["rgb", "x", "--out", "b.xlsx"]),
        ("is a folder", ["rgb", "x", "--out", "folder.txt"]),
        ("one of the inputs", ["in.avi", "-", "--video", "./rgb/../in.avi"]),
        ("one of the inputs", ["in.avi", "-", "--video", "link.avi"]),
    ],
)
def test_a_bad_request_touches_no_file(clip, frames, capfd, message, arguments):
    write_images(clip / "short", [x for _, x in frames(3)])
    (clip / "link.avi").symlink_to(write_video(clip / "in.avi", [rgb for rgb, _ in frames(2)], "MJPG"))
    (clip / "old.txt").write_text("yesterday's boxes")
    (clip / "folder.txt").mkdir()
    before = {path: path.read_bytes() for path in clip.iterdir() if path.is_file()}
    refused(capfd, message, "--box", BOX, "--out", "old.txt", *arguments)
    assert before == {path: path.read_bytes() for path in clip.iterdir() if path.is_file()}


def test_rows_are_kept_when_a_source_fails_part_way(clip, frames, expected, capfd):
    write_video(clip / "short.mkv", [x for _, x in frames(5)])
    refused(capfd, "X ends after 5 frames", "rgb", "short.mkv", "--box", BOX, "--out", "b.txt")
    assert len(rows("b.txt")) == 5

    whole = write_video(clip / "cut.mkv", [rgb for rgb, _ in frames(LENGTH)]).read_bytes()
    (clip / "cut.mkv").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(ValueError, match="damaged or cut short"):
        list(open_source("cut.mkv"))
    capfd.readouterr()

    (clip / "x" / "7.png").write_bytes(b"")
    refused(capfd, r"cannot read x.7\.png", "rgb", "x", "--box", BOX, "--out", "b.txt", "--video", "v.webm")
    assert rows("b.txt") == pytest.approx(expected[:7], abs=0.006)
    assert len(list(open_source("v.webm"))) == 7


def test_rows_are_kept_on_ctrl_c(clip):
    for index in range(LENGTH, 2000):
        (clip / "rgb" / f"{index}.png").symlink_to("0.png")
    arguments = command("-m", "aptrack", "track", "rgb", "-", "--box", BOX, "--out", "b.txt", "--video", "v.mp4")
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not ((clip / "b.txt").exists() and (clip / "b.txt").stat().st_size > 100):
            threading.Event().wait(0.05)
        process.send_signal(signal.SIGINT)
        assert process.stderr.read().endswith("aptrack: interrupted\n")
    assert process.returncode == 130
    assert 3 < len(rows("b.txt")) < 2000
    assert len(list(open_source("v.mp4"))) >= len(rows("b.txt"))


def test_bench_has_a_row_for_one_and_eight_targets(loaded, capsys):
    assert main(["bench", "--frames", "2", "--device", "cpu", "--backend", "onnxruntime"]) == 0
    table = [line.split() for line in capsys.readouterr().out.splitlines()[2:]]
    assert [row[:2] for row in table] == [["onnxruntime", "1"], ["onnxruntime", "8"]]
    assert all(len(row) == 10 and float(row[2]) > 0 for row in table)
