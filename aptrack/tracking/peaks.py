"""From the network's cells to one box."""

from typing import NamedTuple

import numpy as np

from ..boxes import Array, Box

PRIOR_WIDTH = 0.15  # deviation of the target's expected move, as a share of the search window
PRIOR_FLOOR = 0.1  # what a peak far from the expected place keeps of its strength
AGREEMENT = 0.07  # cells whose boxes are centred this near the peak's vote with it


class Sighting(NamedTuple):
    box: Box
    score: float  # the expected IoU with the target
    first_share: float  # of the evidence, the part that came from the first stream


def best_peak(cells: Array, window: Box, centred: bool = True) -> Sighting:
    """Decode `SearchGraph`'s (cells, 7) output. If `centred`, the target is expected in the window's middle."""
    cells = cells.astype(float)
    strength, centres = cells[:, 0], cells[:, 1:3] + cells[:, 3:5] / 2
    prior = np.exp(-np.square(centres - 0.5).sum(axis=1) / (2 * PRIOR_WIDTH**2)) if centred else 1
    peak = np.argmax(strength * (PRIOR_FLOOR + prior))
    votes = (strength + 1e-9) * (np.square(centres - centres[peak]).sum(axis=1) < AGREEMENT**2)
    _, x, y, w, h, score, share = (votes @ cells / votes.sum()).tolist()
    box = Box(window.x + x * window.w, window.y + y * window.h, w * window.w, h * window.h)
    return Sighting(box, min(score, 1.0), share)
