"""The VOT toolkit's long-term and anchor-based measures."""

import numpy as np

from ..boxes import Array, iou
from ..datasets import Sequence
from .one_pass import Results, score_clips
from .scores import Curve, Run, Scores

FAILED_BELOW, GRACE = 0.1, 10  # an overlap this low for this many frames running ends a run
EAO_LENGTHS = np.arange(115, 755)
THRESHOLDS = 98


def score_long_term(results: Results) -> Scores:
    """Precision, recall and F-score at the confidence threshold with the best F-score."""
    pooled = np.sort(np.concatenate([run.scores for _, [run] in results]))[::-1]
    if margin := len(pooled) // THRESHOLDS * (len(pooled) > THRESHOLDS):
        pooled = pooled[np.linspace(margin, len(pooled) - margin, THRESHOLDS).round().astype(int)]
    thresholds = np.concatenate([[np.inf], pooled, [-np.inf]])

    curves = []
    for sequence, [run] in results:
        reported = run.scores >= thresholds[:, None]
        total, count = reported @ _overlaps(sequence, run), reported.sum(axis=1)
        labelled = np.isfinite(sequence.boxes).all(axis=1).sum()
        curves.append((np.where(count, total / count.clip(1), 1), total / labelled))
    precision, recall = np.mean(curves, axis=0)
    f_score = 2 * precision * recall / (precision + recall).clip(1e-12)
    best, one_pass = f_score.argmax(), score_clips(results)
    values = {"f_score": f_score[best], "precision": precision[best], "recall": recall[best]}
    plots = one_pass.curves | {"precision_recall": Curve(recall, precision, "Recall", "Precision")}
    return Scores(values | {"success": one_pass.values["success"]}, plots)


def score_anchors(results: Results) -> Scores:
    """Expected average overlap, accuracy and robustness."""
    expected, active = np.zeros((2, len(EAO_LENGTHS)))
    overlap_sum, tracked_sum, robustness = 0.0, 0, []
    for sequence, runs in results:
        tracked_here = 0
        for run in runs:
            overlaps = _overlaps(sequence, run)
            missed = (overlaps <= FAILED_BELOW) & sequence.visible[run.frames]
            failures = np.flatnonzero(np.convolve(missed, np.ones(GRACE))[GRACE - 1 :] == GRACE)
            tracked = int(failures[0]) if len(failures) else len(overlaps)
            overlaps[tracked:] = 0
            overlap_sum, tracked_here = overlap_sum + overlaps.sum(), tracked_here + tracked

            # A failed run goes on as zeros. Past its end, the toolkit divides by one frame fewer.
            within = len(overlaps) > EAO_LENGTHS
            counted = within | bool(len(failures))
            sums = (overlaps.cumsum() - overlaps[0])[EAO_LENGTHS.clip(max=len(overlaps) - 1)]
            expected += counted * sums / (EAO_LENGTHS - ~within)
            active += counted
        robustness.append(tracked_here / sum(len(run.frames) for run in runs))
        tracked_sum += tracked_here
    curve = expected / active.clip(1)
    values = {
        "eao": curve.mean(),
        "accuracy": overlap_sum / max(tracked_sum, 1),
        "robustness": np.average(robustness, weights=[len(sequence) for sequence, _ in results]),
    }
    return Scores(values, {"eao": Curve(EAO_LENGTHS, curve, "Frames", "Expected average overlap")})


def _overlaps(sequence: Sequence, run: Run) -> Array:
    """IoU of whole pixels inside the frame."""

    def rasterised(boxes: Array) -> Array:
        boxes = boxes.round()
        start, stop = (corner.clip(0, sequence.frame_size) for corner in (boxes[:, :2], boxes[:, :2] + boxes[:, 2:]))
        return np.hstack([start, stop - start])

    truth = sequence.boxes[run.frames]
    a, b = rasterised(run.boxes), rasterised(truth)
    # To the toolkit, boxes within one row or column of pixels miss, and no box where there is no target is perfect.
    sliver = (np.maximum(a[:, :2] + a[:, 2:], b[:, :2] + b[:, 2:]) - np.minimum(a[:, :2], b[:, :2]) <= 1).any(axis=1)
    nothing = ~np.nan_to_num(run.boxes).any(axis=1) & ~np.nan_to_num(truth).any(axis=1)
    return np.select([nothing, sliver], [1, 0], iou(a, b))
