"""The paper's loss (equation 11), with terms for the score and for the target's silhouette."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..model import APTrack
from ..model.head import Prediction
from ..model.network import DYNAMIC, INITIAL
from .samples import Batch

WEIGHTS = {"focal": 1.0, "l1": 5.0, "giou": 2.0, "overlap": 1.0, "silhouette": 0.5}
SPREAD = 0.75  # of the Gaussian around the true centre, in cells


class Objective(nn.Module):
    """A whole step's forward pass, so that DistributedDataParallel sees one call."""

    def __init__(self, model: APTrack) -> None:
        super().__init__()
        self.model = model

    def forward(self, batches: list[Batch]) -> dict[str, Tensor]:
        """The mean over samples of `loss` and of each of its terms."""
        parts = [terms(self.predict(batch), batch, self.model.head.cell_centres) for batch in batches]
        means = {name: torch.cat([part[name] for part in parts]).mean() for name in parts[0]}
        return means | {"loss": torch.stack([weight * means[name] for name, weight in WEIGHTS.items()]).sum()}

    def predict(self, batch: Batch) -> Prediction:
        count, streams = batch.search.shape[:2]
        slots = torch.tensor([INITIAL, DYNAMIC], device=batch.search.device).repeat(streams * count)
        extents = batch.extents.repeat(streams, 1, 1).flatten(0, 1)
        memory = self.model.remember(batch.templates.transpose(0, 1).flatten(0, 2), extents, slots)
        initial, dynamic = memory.unflatten(0, (streams, count, 2)).unbind(2)
        return self.model(batch.search.transpose(0, 1), initial, dynamic, batch.extents[:, 0])


def terms(prediction: Prediction, batch: Batch, cell_centres: Tensor) -> dict[str, Tensor]:
    """Each term for each sample, and the IoU at the predicted peak for the log."""
    present, truth = batch.present.float()[:, None], batch.box[:, None]
    distance = (cell_centres - truth[..., :2] - truth[..., 2:] / 2).square().sum(-1) * len(cell_centres)
    nearest = F.one_hot(distance.argmin(1), len(cell_centres)) * present
    gaussian = (-(distance - distance.amin(1, keepdim=True)) / (2 * SPREAD**2)).exp() * present

    chance = prediction.centre.sigmoid()
    hit = nearest * (1 - chance) ** 2 * F.logsigmoid(prediction.centre)
    miss = (1 - gaussian) ** 4 * chance**2 * F.logsigmoid(-prediction.centre)

    # Every cell near the centre learns the box, because any of them may be the peak.
    near = gaussian / gaussian.sum(1, keepdim=True).clamp(min=1)
    box_weight = near * torch.where(batch.tight, 1.0, 0.2)[:, None]
    iou, giou = overlaps(prediction.boxes, truth)
    l1 = (corners(prediction.boxes) - corners(truth)).abs().mean(-1)

    # The score is read at peaks, right or wrong, so that is where it is trained.
    achieved = iou.detach() * present
    peaks = (1.5 * prediction.centre.detach()).softmax(1) + 0.5 * near + 0.25 / len(cell_centres)
    overlap = F.binary_cross_entropy_with_logits(prediction.overlap, achieved, reduction="none")
    return {
        "focal": -(hit + miss).sum(1),
        "l1": (box_weight * l1).sum(1),
        "giou": (box_weight * (1 - giou)).sum(1),
        "overlap": (peaks * overlap).sum(1),
        "silhouette": _silhouette_loss(prediction.silhouette, batch),
        "iou": achieved.gather(1, prediction.centre.argmax(1, keepdim=True))[:, 0],
        "present": present[:, 0],
    }


def _silhouette_loss(logits: Tensor, batch: Batch) -> Tensor:
    """Summed over the crop, in units of a typical target's area."""
    truth, known = F.adaptive_avg_pool2d(batch.silhouette / 255, (logits.shape[2], logits.shape[3])).unbind(1)
    return 12 * (known * F.binary_cross_entropy_with_logits(logits[:, 0], truth, reduction="none")).mean((1, 2))


def corners(boxes: Tensor) -> Tensor:
    return torch.cat([boxes[..., :2], boxes[..., :2] + boxes[..., 2:]], dim=-1)


def overlaps(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Differentiable IoU and generalised IoU of (..., 4) boxes."""
    a, b = corners(first), corners(second)
    shared = (a[..., 2:].minimum(b[..., 2:]) - a[..., :2].maximum(b[..., :2])).clamp(min=0).prod(-1)
    hull = (a[..., 2:].maximum(b[..., 2:]) - a[..., :2].minimum(b[..., :2])).prod(-1)
    union = first[..., 2:].prod(-1) + second[..., 2:].prod(-1) - shared
    return shared / union, shared / union - (hull - union) / hull
