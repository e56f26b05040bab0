"""Dataset readers, protocols and metrics. tests/checks/toolkits.py compares the metrics with the official code."""

import csv
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import trax.client
from helpers import run_python, write_sequence

from aptrack.cli import main
from aptrack.cli.arguments import DATASETS
from aptrack.datasets import LAYOUTS, read_dataset
from aptrack.evaluation.benchmarks import BENCHMARKS
from aptrack.io.labels import read_boxes

BLANK = (np.zeros((100, 200, 3), np.uint8), np.zeros((100, 200), np.uint8))
TRUTH, HALF, MISS, ABSENT = (10, 10, 40, 40), (10, 10, 21, 40), (120, 50, 40, 40), (np.nan,) * 4


def evaluate(root, layout, out, *options):
    assert main(["eval", str(root), "--dataset", layout, "--out", str(out), "--device", "cpu", *map(str, options)]) == 0
    return json.loads((out / "metrics.json").read_text())


def scored(tmp_path, layout, truth, boxes, name="s"):
    write_sequence(tmp_path / "data" / name, layout, [BLANK] * len(truth), truth)
    (tmp_path / "results").mkdir(exist_ok=True)
    np.savetxt(tmp_path / "results" / f"{name}.txt", boxes, "%g", "\t")
    return evaluate(tmp_path / "data", layout, tmp_path / "out", "--results", tmp_path / "results")


@pytest.fixture
def dataset(loaded, frames, scene, tmp_path):
    def write(layout, lengths=(6,)):
        for number, length in enumerate(lengths):
            boxes = [scene.box(index) for index in range(length)]
            write_sequence(tmp_path / "data" / "test" / f"rover{number}", layout, frames(length), boxes)
        return tmp_path / "data"

    return write


def test_every_dataset_has_a_layout_and_a_protocol():
    assert set(DATASETS) == set(LAYOUTS) == set(BENCHMARKS)


@pytest.mark.parametrize("seed", range(20))
def test_labels_read_the_same_however_they_were_saved(tmp_path, seed):
    rng = np.random.default_rng(seed)
    boxes = rng.uniform(-5, 500, (5, 4)).round(2)
    boxes[rng.integers(5)] = np.nan
    separator, ending = rng.choice([",", ", ", "\t", " ", "  ", ";"]), rng.choice(["\n", "\r\n", " \n"])
    text = ending.join(separator.join(map(str, box)) for box in boxes) + str(ending) * int(rng.integers(4))
    (tmp_path / "labels.txt").write_bytes(text.encode(rng.choice(["utf-8", "utf-8-sig"])))
    np.testing.assert_array_equal(read_boxes(tmp_path / "labels.txt"), boxes)


@pytest.mark.parametrize("line", ["1,2,3", "x,y,w,h", "", "1,5 2,5 3,5 4,5", "1,5;2,5;3,5;4,5", "1,2,3,4,5"])
def test_an_unclear_label_names_its_line(tmp_path, line):
    (tmp_path / "labels.txt").write_text(f"1,2,3,4\n{line}\n1,2,3,4\n")
    with pytest.raises(ValueError, match="labels.txt, line 2"):
        read_boxes(tmp_path / "labels.txt")


@pytest.mark.parametrize("layout", DATASETS)
def test_a_wrong_root_or_count_names_the_layout(tmp_path, layout):
    with pytest.raises(ValueError, match=f"no sequences under .* a {layout} sequence is a folder with"):
        read_dataset(tmp_path, layout)
    folder = write_sequence(tmp_path / "bike", layout, [BLANK] * 3, [TRUTH] * 3)
    [sequence] = read_dataset(tmp_path, layout)
    assert sequence.boxes.tolist() == [list(TRUTH)] * 3
    sequence.x.paths[0].unlink()
    with pytest.raises(ValueError, match=f"sequence bike: 3 boxes but 2 X frames; a {layout} sequence"):
        read_dataset(folder, layout)


@pytest.mark.parametrize(
    ("layout", "truth", "boxes", "expected"),
    [
        # Of 21 thresholds, a perfect box passes 20 and HALF (IoU 0.525) passes 11. The first frame is given.
        ("clips", [TRUTH] * 3 + [ABSENT], [MISS, HALF, MISS, MISS], {"success": 31 / 63, "precision": 2 / 3}),
        ("lasher", [TRUTH] * 3, [TRUTH, HALF, (0, 0, 0, 0)], {"success": 42 / 63, "normalized_precision": 1 / 3}),
        ("lasher", [TRUTH, (0, 10, 40, 40)], [TRUTH, MISS], {"success": 20 / 42, "precision": 1}),
        ("visevent", [ABSENT, TRUTH, TRUTH, ABSENT], [TRUTH, TRUTH, TRUTH], {"success": 40 / 84, "precision": 0.5}),
        ("rgbt234", [TRUTH] * 2, [(11, 11, 41, 41), MISS], {"msr": 20 / 42, "mpr": 0.5}),
        ("gtot", [TRUTH] * 2, [(11, 11, 40, 40), (16, 11, 40, 40)], {"msr": (19.5 + 15.5) / 40, "mpr": 0.5}),
        ("depthtrack", [TRUTH] * 3 + [ABSENT], [TRUTH, TRUTH, MISS, MISS], {"precision": 1 / 2, "f_score": 4 / 7}),
    ],
)
def test_each_benchmarks_rules(tmp_path, layout, truth, boxes, expected):
    metrics = scored(tmp_path, layout, truth, boxes)
    assert {key: metrics[key] / 100 for key in expected} == pytest.approx(expected, abs=1e-4)


def test_vot_runs_end_at_ten_misses(tmp_path):
    folder = write_sequence(tmp_path / "data" / "s", "vot-rgbd2022", [BLANK] * 40, [TRUTH] * 40)
    (folder / "anchor.value").write_text("1\n" + "0\n" * 39)
    (results := tmp_path / "results" / "baseline" / "s").mkdir(parents=True)
    boxes = [TRUTH] * 5 + [MISS] * 9 + [TRUTH] * 5 + [MISS] * 10 + [TRUTH] * 10
    np.savetxt(results / "s_00000000.txt", boxes, "%g", ",", header="1", comments="")
    metrics = evaluate(folder, "vot-rgbd2022", tmp_path / "out", "--results", tmp_path / "results")
    eao = np.mean(10 / (np.arange(115, 755) - 1))
    assert metrics == pytest.approx({"accuracy": 50, "robustness": 50, "eao": 100 * eao}, abs=1e-3)


@pytest.mark.parametrize("layout", DATASETS)
def test_eval_tracks_scores_and_reports(dataset, tmp_path, layout):
    metrics = evaluate(dataset(layout), layout, out := tmp_path / "out")
    assert next(metrics[key] for key in ("success", "msr", "robustness") if key in metrics) > 70
    assert read_boxes(out / "rover0.txt").shape == (6, 4)
    assert (out / "sequences.csv").read_text().splitlines()[1].startswith("rover0,out,6,")
    assert (out / ("eao.png" if "eao" in metrics else "success.png")).stat().st_size > 5000
    assert evaluate(tmp_path / "data", layout, tmp_path / "again", "--results", out) == metrics


@pytest.mark.parametrize("layout", DATASETS)
def test_real_clips_in_each_layout(loaded, footage, tmp_path, layout):
    name = "depth_ycbineoat_mustard" if layout in ("depthtrack", "vot-rgbd2022") else "thermal_gtot_quarreling"
    [clip] = read_dataset(footage / "val" / name, "clips")
    frames = [pair for pair, _ in zip(clip.read(range(len(clip))), range(8), strict=False)]
    metrics = evaluate(write_sequence(tmp_path / name, layout, frames, clip.boxes[:8]), layout, tmp_path / "out")
    assert next(metrics[key] for key in ("success", "msr", "accuracy") if key in metrics) > 60


def test_a_sequence_that_starts_absent_keeps_a_row_for_every_frame(loaded, frames, scene, tmp_path):
    boxes = [ABSENT, ABSENT, *(scene.box(index) for index in range(2, 6))]
    metrics = evaluate(write_sequence(tmp_path / "s", "visevent", frames(6), boxes), "visevent", tmp_path / "out")
    assert metrics["precision"] == pytest.approx(100 * 4 / 6, abs=0.01)
    assert read_boxes(tmp_path / "out" / "s.txt")[:3] == pytest.approx(np.nan_to_num(boxes[:3]), abs=0.01)


def test_eval_resumes_but_never_mixes_settings(dataset, tmp_path, capsys):
    root, out = dataset("lasher", (4, 5)), tmp_path / "out"
    whole = evaluate(root, "lasher", out)
    (out / "rover1.txt").unlink()
    kept = (out / "rover0.txt").stat().st_mtime_ns
    arguments = ["eval", str(root), "--dataset", "lasher", "--out", str(out), "--device", "cpu"]
    assert main([*arguments, "--update-interval", "9"]) == 1
    assert "other settings (update_interval)" in capsys.readouterr().err
    assert evaluate(root, "lasher", out) == whole and (out / "rover0.txt").stat().st_mtime_ns == kept
    (out / "settings.json").unlink()
    assert main(arguments) == 1
    assert "results from elsewhere" in capsys.readouterr().err


def test_comparing_folders_keeps_names_as_text(tmp_path):
    metrics = scored(tmp_path, "lasher", [TRUTH] * 2, [TRUTH] * 2, name="=1+1")
    other = shutil.copytree(tmp_path / "results", tmp_path / "_$^{$")
    both = evaluate(tmp_path / "data", "lasher", tmp_path / "both", "--results", tmp_path / "results", other)
    assert both == {"results": metrics, "_$^{$": metrics}
    assert list(csv.reader((tmp_path / "both" / "sequences.csv").read_text().splitlines()))[1][0] == "'=1+1"


def test_two_processes_give_the_same_results_as_one(dataset, tmp_path):
    root = dataset("depthtrack", (7, 4, 5))
    evaluate(root, "depthtrack", one := tmp_path / "one")
    two = tmp_path / "two"
    run_python("-m", "aptrack", "eval", root, "--dataset", "depthtrack", "--out", two, "--device", "cpu", processes=2)
    for path in [one / "metrics.json", *one.rglob("rover*.*")]:
        assert (two / path.relative_to(one)).read_bytes() == path.read_bytes()


@pytest.mark.parametrize("channel", ["depth", "ir"])
def test_trax_serves_both_kinds_of_pair(dataset, scene, channel):
    [sequence] = read_dataset(dataset("depthtrack"), "depthtrack")
    images = [
        {"color": trax.FileImage.create(str(rgb)), channel: trax.FileImage.create(str(x))}
        for rgb, x in zip(sequence.rgb.paths, sequence.x.paths, strict=True)
    ]
    arguments = [sys.executable, "-m", "aptrack", "trax", "--x", channel]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        client = trax.client.Client(stream=(server.stdin.fileno(), server.stdout.fileno()), log=lambda _: None)
        client.initialize(images[0], [(trax.Rectangle.create(*scene.box(0)), {})], {})
        for image in images[1:]:
            [(region, properties)], _ = client.frame(image, {}, [])
        client.quit()
    assert region.bounds() == pytest.approx(scene.box(5), abs=8)
    assert float(properties["confidence"]) > 0.5
    assert server.returncode == 0
