"""Scenes as the tensors that a step trains on. A sample depends only on the seed, its step and its place in it."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.utils.data import Dataset, default_collate

from ..boxes import Array
from ..crops import PADDING, stretch, template_of
from .night import EventCamera
from .scenes import Scene, Stage
from .sensors import draw_camera, draw_failure, draw_x_sensor, misalign


class Batch(NamedTuple):
    templates: Tensor  # (batch, streams, 2, size, size, 3): initial, then dynamic
    extents: Tensor  # (batch, 2, 2): the box that each template claims, as fractions of the search crop
    search: Tensor  # (batch, streams, size, size, 3)
    box: Tensor  # (batch, 4), as fractions of the search crop
    present: Tensor  # (batch,)
    tight: Tensor  # (batch,): whether the box's size can be trusted
    silhouette: Tensor  # (batch, 2, size, size), 0 to 255: where the target is, and how far that is known


class Steps(Dataset[list[Batch]]):
    """One process's share of each step: a batch of pairs and a batch of single streams."""

    def __init__(self, stage: Stage, rank: int = 0, world: int = 1) -> None:
        self.stage, self.recipe, self.rank, self.world = stage, stage.recipe, rank, world
        if self.recipe.pairs % world or self.recipe.singles % world:
            raise ValueError(f"the recipe's pairs and singles must both be multiples of the {world} processes")

    def __getitem__(self, step: int) -> list[Batch]:
        return [
            default_collate([self.sample(step, streams, place) for place in range(self.rank, count, self.world)])
            for streams, count in ((2, self.recipe.pairs), (1, self.recipe.singles))
            if count
        ]

    def sample(self, step: int, streams: int, place: int) -> Batch:
        rng = np.random.default_rng([self.recipe.seed, step, streams, place])
        with_events = place < (self.recipe.event_pairs if streams == 2 else self.recipe.event_singles)
        events = EventCamera.draw(rng) if with_events else None
        scene = self.stage.draw(rng, paired=streams == 2, events=events)
        films = events.film(rng, scene.views)[-streams:] if events else self._film(rng, scene, streams)
        pictures = np.array([[_finish(p, v.inside) for p, v in zip(film, scene.views, strict=True)] for film in films])
        extents = np.array([scene.initial.box[2:], scene.dynamic.box[2:]])
        # A tracker knows the dynamic box only as it cut it: at the usual area, and roughly of this shape.
        extents[1] *= np.exp(rng.normal(0, 0.14) * np.array([1, -1])) / scene.dynamic.box.size
        extents[1] /= self.stage.config.search_factor
        if rng.random() < 0.2:  # as before the first update
            pictures[:, 1], extents[1] = pictures[:, 0], extents[0]
        centre = scene.search.box.centre
        return Batch(
            torch.tensor(template_of(pictures[:, :2], self.stage.config.template_size)),
            torch.tensor(extents, dtype=torch.float32),
            torch.tensor(pictures[:, 2]),
            torch.tensor(scene.search.box, dtype=torch.float32),
            torch.tensor(bool(scene.present and (centre > 0).all() and (centre < 1).all())),
            torch.tensor(not scene.loose),
            torch.tensor(_silhouette(scene)),
        )

    def _film(self, rng: Generator, scene: Scene, streams: int) -> list[list[Array]]:
        """What each sensor makes of the three views."""
        rgb = [view.picture for view in scene.views]
        x = [view.x for view in scene.views if view.x is not None]
        if not x and (streams == 2 or (self.recipe.hardship and not scene.thermal_only and rng.random() < 0.1)):
            x = rgb if scene.thermal_only else list(map(draw_x_sensor(rng, scene.initial.masked), scene.views))
        if streams == 2:
            sensors = [(rgb, not scene.thermal_only), (x, False)]
        else:
            sensors = [(x, False)] if x else [(rgb, not scene.thermal_only)]

        films = [list(map(draw_camera(rng, colour), v)) if self.recipe.hardship else v for v, colour in sensors]
        if streams == 2 and self.recipe.hardship:
            failed = 0 if scene.thermal_only else rng.choice(3, p=[0.3, 0.17, 0.53])
            if failed < 2:
                fail = draw_failure(rng, colour=failed == 0)
                spoilt = [(0, 1, 2), (1, 2), (2,), (0,), (0, 1)][rng.choice(5, p=[0.4, 0.25, 0.25, 0.05, 0.05])]
                films[failed] = [fail(p) if view in spoilt else p for view, p in enumerate(films[failed])]
            if rng.random() < 0.5:
                shift, scale = rng.normal(0, 2.5 if failed else 1, 2), np.exp(rng.normal(0, 0.02))
                films[1] = [misalign(picture, shift + rng.normal(0, 0.7, 2), scale) for picture in films[1]]
        return films


def _silhouette(scene: Scene) -> Array:
    """With only a box to go by, its middle is the target and its rim is unknown."""
    target = scene.search.target * np.uint8(scene.present)
    known = np.full_like(target, 255)
    if not scene.search.masked:
        left, top, right, bottom = np.round(np.multiply(scene.search.box.clipped(1, 1).xyxy, len(target))).astype(int)
        known[top:bottom, left:right] = 0 if scene.loose else target[top:bottom, left:right] // 2
    return np.array([target, known])


def _finish(picture: Array, inside: Array) -> Array:
    """Stretch and pad, as `crop` would have done to a frame that looked like this."""
    outside = inside == 0
    picture = picture.copy()
    picture[outside] = 0  # no reading, so it has no say in the levels
    picture = stretch(picture)
    picture[outside] = PADDING
    return picture
