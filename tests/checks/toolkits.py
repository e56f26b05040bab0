"""Compare our metrics with the official toolkits', and let vot-toolkit drive `aptrack trax`.

The toolkits need an environment of their own; docs/benchmarks.md has the commands.

    python toolkits.py [APTRACK_EXECUTABLE RGBD_CLIP]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import rgbt
import rgbt.utils
from vot.analysis.longterm import PrecisionRecall
from vot.analysis.multistart import AverageAccuracyRobustness, EAOScore
from vot.dataset import load_sequence
from vot.experiment.multirun import UnsupervisedExperiment
from vot.experiment.multistart import MultiStartExperiment
from vot.tracker import Tracker
from vot.workspace.storage import LocalStorage

sys.path[:0] = [str(folder) for folder in Path(__file__).resolve().parents[1:3]]  # the metrics need no torch

from helpers import write_sequence  # noqa: E402

from aptrack.datasets import Sequence, read_dataset  # noqa: E402
from aptrack.evaluation.benchmarks import BENCHMARKS  # noqa: E402
from aptrack.evaluation.scores import Run  # noqa: E402
from aptrack.io.labels import read_boxes  # noqa: E402

rng = np.random.default_rng(0)


def perturbed(truth):
    """Plausible results: jitter, a spell off target in every other run, and a few empty boxes."""
    boxes = np.where(np.isnan(truth), 30, truth)
    boxes = boxes + rng.normal(0, 0.1, boxes.shape) * np.tile(boxes[:, 2:], 2)
    start = rng.integers(2 * len(boxes))
    boxes[start : start + rng.integers(5, 60), :2] += 45
    boxes[rng.random(len(boxes)) < 0.005] = 0
    return boxes


def write_and_score(name, sequences, folder):
    benchmark = BENCHMARKS[name]
    for sequence in sequences:
        for frames in benchmark.passes(sequence):
            scores = rng.uniform(0.3, 1, len(frames)) - 0.3 * ~sequence.visible[frames]
            benchmark.write(folder, sequence, Run(frames, perturbed(sequence.boxes[frames]), scores))
    return benchmark.score(benchmark.results(folder, sequences)).values


def compare(name, ours, theirs):
    for key, value in theirs.items():
        print(f"{name:13} {key:21} ours {100 * ours[key]:7.3f}  toolkit {100 * value:7.3f}", flush=True)
    assert all(abs(ours[key] - value) < 0.001 for key, value in theirs.items())


def check_rgbt(folder):
    for name, make, keys in (
        ("lasher", rgbt.LasHeR, {"success": "SR", "precision": "PR", "normalized_precision": "NPR"}),
        ("rgbt234", rgbt.RGBT234, {"msr": "MSR", "mpr": "MPR"}),
        ("gtot", rgbt.GTOT, {"msr": "MSR", "mpr": "MPR"}),
    ):
        (rgbt.utils.RGBT_start if name == "gtot" else rgbt.utils.RGBT_end)()  # its switch for GTOT's own conventions
        dataset, sequences = make(), []
        for sequence in dataset.seqs_name:
            if name == "lasher":
                labels = [read_boxes(Path(dataset.gt_path, f"{sequence}.txt"))]
            else:
                labels = [np.array(dataset[sequence][camera], float) for camera in ("visible", "infrared")]
            sequences.append(Sequence(str(sequence), None, None, *labels))
        ours = write_and_score(name, sequences, folder / name)
        dataset("ours", str(folder / name))
        compare(name, ours, {key: getattr(dataset, metric)("ours")[0] for key, metric in keys.items()})


def vot_scores(name, root, storage, tracker):
    sequences = [load_sequence(str(path)) for path in sorted(root.iterdir())]
    kind = MultiStartExperiment if BENCHMARKS[name].anchored else UnsupervisedExperiment
    experiment = kind(BENCHMARKS[name].experiment, LocalStorage(str(storage)))
    for sequence in sequences:
        experiment.execute(tracker, sequence)  # runs only what has no results yet

    def analyse(analysis):
        return analysis.commit(experiment, [tracker], sequences).result()

    if not BENCHMARKS[name].anchored:
        return dict(zip(("precision", "recall", "f_score"), analyse(PrecisionRecall())[0, 0], strict=True))
    accuracy, robustness = analyse(AverageAccuracyRobustness())[0, 0][:2]
    return {"eao": analyse(EAOScore(low=115, high=755))[0, 0][0], "accuracy": accuracy, "robustness": robustness}


def check_vot(folder):
    blank = np.zeros((120, 160, 3), np.uint8), np.zeros((120, 160), np.uint16)
    for number, length in enumerate((90, 260, 420, 900)):
        truth = np.hstack([60 + 70 * np.sin(np.arange(length)[:, None] / (31, 47)), rng.uniform(25, 50, (length, 2))])
        truth[length // 5 : length // 4] = np.nan
        write_sequence(folder / "data" / f"s{number}", "vot-rgbd2022", [blank] * length, truth)
    for name in ("depthtrack", "vot-rgbd2022"):
        ours = write_and_score(name, read_dataset(folder / "data", name), folder / "results" / "ours")
        compare(name, ours, vot_scores(name, folder / "data", folder, Tracker("ours", "", "true", protocol="trax")))


def check_trax(folder, executable, path):
    [clip] = read_dataset(Path(path), "clips")
    write_sequence(folder / "data" / clip.name, "vot-rgbd2022", clip.read(range(len(clip))), clip.boxes)
    tracker = Tracker("aptrack", "", f"{executable} trax", protocol="trax", timeout=300)
    scores = vot_scores("depthtrack", folder / "data", folder, tracker)
    print(f"vot-toolkit drove aptrack trax through {len(clip)} frames: F-score {100 * scores['f_score']:.1f}")
    assert scores["f_score"] > 0.5


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1:]:
            check_trax(Path(scratch, "trax"), *sys.argv[1:])
        else:
            check_vot(Path(scratch, "vot"))
            check_rgbt(Path(scratch, "rgbt"))
