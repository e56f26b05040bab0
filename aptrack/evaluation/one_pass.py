"""Success and precision over one pass, with each benchmark's own rules."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..boxes import Array, iou
from ..datasets import Sequence
from ..datasets.sequence import usable
from .scores import Curve, Run, Scores

Results = list[tuple[Sequence, list[Run]]]
OVERLAPS, PIXELS, FRACTIONS = np.linspace(0, 1, 21), np.linspace(0, 50, 51), np.linspace(0, 0.5, 51)


class Errors(NamedTuple):
    """For each frame."""

    overlap: Array
    distance: Array
    relative_distance: Array

    @classmethod
    def between(cls, boxes: Array, truth: Array) -> "Errors":
        offset = boxes[:, :2] + boxes[:, 2:] / 2 - truth[:, :2] - truth[:, 2:] / 2
        return cls(iou(boxes, truth), np.hypot(*offset.T), np.hypot(*(offset / (truth[:, 2:] + 1e-8)).T))

    def curves(self) -> list[Array]:
        passed = self.overlap[:, None] > OVERLAPS, self.distance[:, None] <= PIXELS
        return [hits.mean(axis=0) for hits in (*passed, self.relative_distance[:, None] <= FRACTIONS)]


def score_clips(results: Results) -> Scores:
    """Frames without the target are left out."""
    errors = [Errors.between(_from_truth(run.boxes, s.boxes)[s.visible], s.boxes[s.visible]) for s, [run] in results]
    return _summary(np.mean(kind, axis=0) for kind in zip(*(error.curves() for error in errors), strict=True))


def score_lasher(results: Results) -> Scores:
    curves = [_lasher_errors(run.boxes.round(), sequence.boxes.round()).curves() for sequence, [run] in results]
    return _summary(np.mean(kind, axis=0) for kind in zip(*curves, strict=True))


def score_visevent(results: Results) -> Scores:
    """LasHeR's rules. Absent frames count as misses, and a sequence with no hit at all is left out."""
    curves = []
    for sequence, [run] in results:
        errors = _lasher_errors(run.boxes, sequence.boxes)
        curves.append(Errors(*(np.where(np.asarray(sequence.present), error, np.nan) for error in errors)).curves())
    return _summary(np.mean([c for c in kind if c.any()] or kind, axis=0) for kind in zip(*curves, strict=True))


def score_rgbt234(results: Results) -> Scores:
    curves = [_best_of_both(sequence, run).curves()[:2] for sequence, [run] in results]
    success, precision = (np.mean(kind, axis=0) for kind in zip(*curves, strict=True))
    return Scores({"msr": success.mean(), "mpr": precision[20]}, _plots(success, precision))


def score_gtot(results: Results) -> Scores:
    """Frames are pooled over sequences; precision is under 5 pixels and the area is by trapezoids."""
    errors = Errors(*np.concatenate([_best_of_both(sequence, run) for sequence, [run] in results], axis=1))
    success, precision = errors.curves()[0], (errors.distance[:, None] < PIXELS).mean(axis=0)
    return Scores({"msr": (success[1:] + success[:-1]).mean() / 2, "mpr": precision[5]}, _plots(success, precision))


def _from_truth(boxes: Array, truth: Array) -> Array:
    return np.vstack([truth[:1], boxes[1:]])


def _lasher_errors(boxes: Array, truth: Array) -> Errors:
    """An empty prediction repeats the one before. A label with any value up to 0 fails success and passes precision."""
    boxes = _from_truth(boxes, truth)
    errors = Errors.between(boxes[np.maximum.accumulate(np.arange(len(boxes)) * usable(boxes))], truth)
    return Errors(*(np.where((truth <= 0).any(axis=1), -1, error) for error in errors))


def _best_of_both(sequence: Sequence, run: Run) -> Errors:
    rgb, x = (Errors.between(run.boxes.round(), np.asarray(truth)) for truth in (sequence.boxes, sequence.x_boxes))
    return Errors(np.fmax(rgb[0], x[0]), np.fmin(rgb[1], x[1]), np.fmin(rgb[2], x[2]))


def _summary(curves: Iterable[Array]) -> Scores:
    success, precision, relative = curves
    values = {"success": success.mean(), "precision": precision[20], "normalized_precision": relative[20]}
    return Scores(values, _plots(success, precision))


def _plots(success: Array, precision: Array) -> dict[str, Curve]:
    return {
        "success": Curve(OVERLAPS, success, "Overlap threshold", "Success rate"),
        "precision": Curve(PIXELS, precision, "Centre error threshold (pixels)", "Precision"),
    }
