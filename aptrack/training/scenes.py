"""Three views of one target (initial template, dynamic template, search), from clips or made from stills."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import TypeVar

import cv2
import numpy as np
from numpy.random import Generator

from ..boxes import Array, Box, transform
from ..crops import window_matrix
from ..model import ModelConfig
from .canvas import ELLIPSE, TARGET, Canvas, Pose, Subject, bend, cloud, random_linear, render
from .corpus import Corpus, Shot, Track
from .night import EventCamera
from .recipe import Recipe
from .sensors import recolour

MAX_GAP, RECENT_GAP = 200, 12  # frames from the search to the initial and the dynamic template
PART_GAP = 3  # the same for a part, which keeps its place on the object only briefly
REAL_X_SHARE = {True: 0.42, False: 0.14}  # of two-sensor and one-sensor samples, if there is RGB-only footage too
PLENTY = 30  # total weight of tracks; a kind with less is drawn less often, or it would be learnt by heart
T = TypeVar("T")
KINDS = ("clips", "stills", "cutouts", "regions", "parts")


@dataclass
class Scene:
    initial: Canvas
    dynamic: Canvas
    search: Canvas
    present: bool = True
    loose: bool = False
    thermal_only: bool = False

    @property
    def views(self) -> tuple[Canvas, Canvas, Canvas]:
        return self.initial, self.dynamic, self.search


class Stage:
    """Draws scenes from a corpus."""

    def __init__(self, corpus: Corpus, recipe: Recipe, config: ModelConfig) -> None:
        if unknown := recipe.mix.keys() - set(KINDS):
            raise ValueError(f"unknown kind {min(unknown)!r} in mix; the kinds are {', '.join(KINDS)}")
        self.corpus, self.recipe, self.config = corpus, recipe, config
        cutouts = [
            track
            for track in corpus.stills + corpus.clips
            if track.shots[0].mask and track.shots[0].rgb and track.boxes[0, 2:].prod() > 32**2
        ]
        self.groups = defaultdict(list)
        for track in cutouts:
            self.groups[track.group].append(track)
        # By whether they must have a real X.
        self.cutouts = {real: [track for track in cutouts if track.paired == real] for real in (False, True)}
        self.backdrops = {
            real: [shots for shots in corpus.scenes if shots[0].rgb and (shots[0].x or not real)]
            for real in (False, True)
        }
        regions = [Track(shots, np.empty(0), "", weight=len(shots) ** 0.5) for shots in corpus.scenes]
        # A clip shows its object in many poses, so it is worth many stills.
        cutouts = [replace(t, weight=t.weight * min(len(t.shots), 20)) for t in cutouts]
        tracks = dict(zip(KINDS, (corpus.clips, corpus.stills, cutouts, regions, cutouts), strict=True))
        self.pools = {real: self._pools(tracks, real) for real in (False, True)}
        if not any(self.pools.values()):
            raise ValueError(f"the data has none of the kinds in the recipe's mix ({', '.join(recipe.mix)})")

    def _pools(self, tracks: dict[str, list[Track]], real_pairs: bool) -> dict[str, tuple[list[Track], Array]]:
        pools = {}
        for kind in filter(self.recipe.mix.get, KINDS):
            if chosen := [t for t in tracks[kind] if t.paired == real_pairs]:
                pools[kind] = chosen, np.array([track.weight for track in chosen])
        return pools

    def draw(self, rng: Generator, paired: bool, events: EventCamera | None = None) -> Scene:
        """With `events`, the X of a clip is what that camera makes of its motion, and other scenes have none."""
        real_pair = rng.random() < REAL_X_SHARE[paired] and not events
        pools = self.pools[real_pair] or self.pools[not real_pair]
        shares = np.array([self.recipe.mix[kind] * min(weights.sum(), PLENTY) for kind, (_, weights) in pools.items()])
        kind = _pick(rng, list(pools), shares)
        tracks, weights = pools[kind]
        if events and kind == "clips":
            weights = weights * [1 if track.gapless else 1e-6 for track in tracks]
        track = _pick(rng, tracks, weights)

        real_events = events if track.gapless and kind in ("clips", "parts") else None
        if kind == "regions":
            subjects = [self._region(rng, track)] * 3
        elif kind == "parts":
            subjects = _parts(rng, self._moments(rng, track, (PART_GAP, PART_GAP), real_events))
        else:
            subjects = self._moments(rng, track, (MAX_GAP, RECENT_GAP), real_events)
        poses = self._poses(rng, subjects[0].silhouette is not None, moving=len(track.boxes) > 1)
        present = not self.recipe.hardship or rng.random() > 0.09
        if not present and kind == "stills" and track.group in self.groups and not track.paired:
            kind = "cutouts"  # beside a photo's subject there is only padding
        if not present and kind != "cutouts":  # look beside the target
            away = rng.uniform(-3, 3, 2)
            away[rng.integers(2)] = rng.choice([-1, 1]) * (self.config.search_factor * 0.65 + rng.uniform(0.9, 1.5))
            poses[2] = replace(poses[2], shift=away)
        views = [self._render(subject, pose) for subject, pose in zip(subjects, poses, strict=True)]
        if self.recipe.hardship and subjects[0].silhouette is not None and len(track.shots) == 1 and kind != "regions":
            for view in views[1:]:
                bend(rng, view, rng.uniform(0, 0.016))

        scene = Scene(views[0], views[1], views[2], present, track.loose, track.shots[0].rgb is None)
        if kind == "cutouts":
            self._transplant(rng, scene, track, poses)
        elif self.recipe.hardship and views[0].x is None and not scene.thermal_only and rng.random() < 0.8:
            self._extend(rng, scene, poses)
        if self.recipe.hardship:
            self._obstruct(rng, scene, track, subjects[2], poses[2])
        if events and not real_events:
            for view in scene.views:
                view.x = None
        return scene

    def _render(self, subject: Subject, pose: Pose) -> Canvas:
        return render(subject, pose, self.config.search_size, self.config.search_factor)

    def _moments(
        self, rng: Generator, track: Track, gaps: tuple[int, int], events: EventCamera | None
    ) -> list[Subject]:
        count = len(track.shots)
        search = int(rng.integers(count))
        near = [int(rng.integers(max(0, search - gap), min(count, search + gap + 1))) for gap in gaps]
        subjects = {index: Subject.of(track, index) for index in {*near, search}}
        if events:
            for index, subject in subjects.items():
                other = np.clip(index + rng.choice([-1, 1]) * (1 + (rng.random() < 0.12)), 0, count - 1)
                before = Subject.in_box(track.shots[other]).picture
                subject.x = events.between(rng, before, subject.picture)
        return [subjects[index] for index in (*near, search)]

    def _region(self, rng: Generator, track: Track) -> Subject:
        """A textured patch of no particular object, so that only matching the template can find it."""
        subject = Subject.in_box(_pick(rng, track.shots))
        height, width = subject.picture.shape[:2]
        size, aspect = min(height, width) * rng.uniform(0.07, 0.25), math.exp(rng.normal(0, 0.3))
        centres = rng.uniform(0.2, 0.8, (4, 2)) * (width, height)
        boxes = [Box.around(centre, size * aspect, size / aspect).clipped(width, height, 2) for centre in centres]

        def texture(box: Box) -> float:
            left, top, right, bottom = map(int, box.xyxy)
            frames = (frame for frame in (subject.picture, subject.x) if frame is not None)
            return math.prod(float(frame[top:bottom:2, left:right:2, 0].std()) for frame in frames)

        return replace(subject, outline=transform(window_matrix(max(boxes, key=texture)), ELLIPSE))

    def _poses(self, rng: Generator, masked: bool, moving: bool) -> list[Pose]:
        flip = np.diag([rng.choice([-1, 1]), 1])
        linears = [flip] * 3
        if self.recipe.hardship:
            base = flip @ np.diag(np.exp(rng.normal(0, 0.1, 2)))
            turn = rng.normal(0, 0.2 if masked and rng.random() < 0.6 else 0.05)
            if masked and rng.random() < 0.15:
                turn = rng.uniform(-math.pi, math.pi)
            change = random_linear(rng, turn, 0.04 if moving or not masked else 0.09)
            if masked and rng.random() < 0.15:  # it turned round
                change = change @ np.diag([-1, 1])
            # Turning makes a box grow. Were it always the search that is turned, the network would expect growth.
            first, later = (base, change @ base)[:: rng.choice([-1, 1])]
            linears = [first, random_linear(rng, rng.normal(0, 0.08 if masked else 0.02), 0.02) @ later, later]

        def scale(overall: float, each: float) -> Array:
            return np.exp(rng.normal(0, overall) + rng.normal(0, each, 2))

        # A tracker cuts both the dynamic template and the search window from its own box, so they share its error.
        # Unless they do here, the network takes their agreement for evidence, and errors feed back.
        drift, error = scale(0.21, 0.13), rng.choice([0.5, 1, 2], p=[0.4, 0.4, 0.2])
        reach = self.config.search_factor / 2 - 0.4
        shift = rng.uniform(-reach, reach, 2) if rng.random() < 0.45 else rng.normal(0, 0.3, 2)
        return [
            Pose(linears[0], np.zeros(2), np.ones(2)),
            Pose(linears[1], rng.normal(0, 0.1 * error, 2), drift * scale(0.07 * error, 0.05 * error)),
            Pose(linears[2], shift, drift * scale(0.25 if rng.random() < 0.25 else 0.08, 0.05)),
        ]

    def _backdrops(self, rng: Generator, poses: list[Pose], same: float, real_x: bool = False) -> list[Canvas]:
        """A background for each pose. With probability `same` it is one place, which the target moves across."""
        canvases: list[Canvas] = []
        for index, pose in enumerate(reversed(poses)):
            if index == 0 or (index == 2 and rng.random() > same):
                photo = self.cutouts[real_x] and rng.random() < 0.5
                shot = _pick(
                    rng, _pick(rng, self.cutouts[real_x]).shots if photo else _pick(rng, self.backdrops[real_x])
                )
                place = Subject.in_box(Shot(shot.rgb, shot.x if real_x else None))
                height, width = place.picture.shape[:2]
                side = min(height, width) * rng.uniform(0.35, 0.9)
                centre = side / 2 + rng.random(2) * (width - side, height - side)
            spot = centre + (rng.normal(0, 0.08, 2) + 0.3 * pose.shift / self.config.search_factor) * side
            spot = spot.clip(side / 2, (width - side / 2, height - side / 2))
            box = Box.around(spot, side / self.config.search_factor, side / self.config.search_factor)
            subject = replace(place, outline=transform(window_matrix(box), ELLIPSE))
            canvases.append(self._render(subject, Pose(np.eye(2), np.zeros(2), np.ones(2))))
        return canvases[::-1]

    def _extend(self, rng: Generator, scene: Scene, poses: list[Pose]) -> None:
        """Photos are framed tightly, so most of their crop is padding. Tracked targets have surroundings."""
        if (scene.search.inside == 0).mean() > 0.25:
            for view, backdrop in zip(scene.views, self._backdrops(rng, poses, same=0.7), strict=True):
                edge = cv2.blur(cv2.erode(view.inside, np.ones((9, 9), np.uint8)), (7, 7))
                view.paste(backdrop, 255 - np.maximum(edge, view.target))
                view.inside = backdrop.inside

    def _transplant(self, rng: Generator, scene: Scene, track: Track, poses: list[Pose]) -> None:
        """Move the target to another place, among other cut-outs, so that being pasted gives nothing away."""
        rivals = [self._rival(rng, track) for _ in range(rng.choice([0, 1, 2, 3], p=[0.15, 0.4, 0.3, 0.15]))]
        for view, backdrop in zip(scene.views, self._backdrops(rng, poses, 0.4, track.paired), strict=True):
            for number, rival in enumerate(rivals):
                if view is scene.search or rng.random() < 0.3:
                    away = _direction(rng) * rng.uniform(0.6, 1.7)
                    if view is scene.search and not scene.present and number == 0:
                        away *= 0.2
                    shift = (0.5 - view.box.centre) * self.config.search_factor + away
                    linear = random_linear(rng, rng.normal(0, 0.2), 0.1) @ poses[2].linear
                    layer = self._render(
                        rival, Pose(linear, shift.clip(-1.7, 1.7), np.exp(rng.normal(0, 0.2)) * np.ones(2))
                    )
                    _stick(backdrop, layer, TARGET - 1 - number)
            if scene.present or view is not scene.search:
                _stick(backdrop, view, TARGET)
            view.picture, view.x = backdrop.picture, backdrop.x
            view.inside, view.objects = backdrop.inside, backdrop.objects

    def _rival(self, rng: Generator, track: Track) -> Subject:
        """The target itself in other colours, something of its kind, or anything of about its shape."""
        draw, kin = rng.random(), self.groups.get(track.group, [])
        if kin and draw < 0.25 and not track.paired:  # in a real X it would be a perfect twin
            other = track
        elif len(kin) > 1 and draw < 0.7:
            other = _pick(rng, kin)
        else:
            few = [_pick(rng, self.cutouts[track.paired]) for _ in range(6)]
            other = min(few, key=lambda candidate: abs(_log_aspect(candidate) - _log_aspect(track)))
        subject = Subject.of(other, int(rng.integers(len(other.shots))))
        return replace(subject, picture=recolour(rng, subject.picture)) if other.shots is track.shots else subject

    def _obstruct(self, rng: Generator, scene: Scene, track: Track, subject: Subject, pose: Pose) -> None:
        """Put things in front of the target, in one sensor or both."""
        for view, chance in ((scene.dynamic, 0.1), (scene.search, 0.18)):
            size = self.config.search_size
            if rng.random() < 0.15:  # something as warm or as near touches it, such as the hand that holds it
                view.objects[(_obstacle(rng, view.box, size) > 0) & (view.objects == 0)] = TARGET
            if rng.random() > chance:
                continue
            same_sensors = not scene.thermal_only and track.paired == (view.x is not None)
            if self.cutouts[track.paired] and same_sensors and rng.random() < 0.55:
                rival = self._rival(rng, track)
                shift = (0.5 - view.box.centre) * self.config.search_factor + _direction(rng) * rng.uniform(0.2, 0.9)
                layer = self._render(rival, Pose(np.eye(2), shift, np.exp(rng.normal(0, 0.25)) * np.ones(2)))
                alpha = _soft(layer.target)
            else:  # the surroundings grow over it, like a post or foliage
                layer = self._render(subject, replace(pose, shift=_direction(rng) * 2.6))
                alpha = _soft(np.minimum(_obstacle(rng, view.box, size), layer.inside))
            sensors = rng.choice(3, p=[0.5, 0.25, 0.25]) if view.x is not None else 0
            view.paste(layer, alpha, on_picture=sensors != 1, on_x=sensors != 2)
            view.objects[alpha > 127] = TARGET + 1
            hidden = (alpha[view.target > 127] > 127).sum() / max((view.target > 127).sum(), 1)
            if view is scene.search and sensors == 0 and hidden > 0.7:
                scene.present = False


def _pick(rng: Generator, items: list[T], weights: Array | None = None) -> T:
    return items[rng.choice(len(items), p=None if weights is None else weights / weights.sum())]


def _parts(rng: Generator, subjects: list[Subject]) -> list[Subject]:
    """The same part of each, often the top. If targets were always whole, a box on a head would grow to the body."""
    first = subjects[0]
    if first.silhouette is None:
        return subjects
    whole, points = Box.bounding(first.outline), np.argwhere(first.silhouette[::2, ::2])[:, ::-1] * 2
    side = max(whole.size * rng.uniform(0.25, 0.6), 14)
    sides = side * np.exp(rng.normal(0, 0.2) * np.array([1, -1]))
    centre = points[int(len(points) * rng.random() * rng.choice([0.08, 1]))] if len(points) else whole.centre
    fractions = Box.around((centre - whole[:2]) / whole[2:], *(sides / whole[2:]))
    parts = [subject.part(fractions) for subject in subjects]
    return parts if all(part.whole is not None for part in parts) else subjects


def _log_aspect(track: Track) -> float:
    return math.log(track.boxes[0, 2] / track.boxes[0, 3]) if len(track.boxes) else 0.0


def _direction(rng: Generator) -> Array:
    angle = rng.uniform(0, 2 * math.pi)
    return np.array([math.cos(angle), math.sin(angle)])


def _soft(alpha: Array) -> Array:
    return cv2.GaussianBlur(alpha, (3, 3), 0.7)


def _stick(backdrop: Canvas, layer: Canvas, number: int) -> None:
    backdrop.paste(layer, _soft(layer.target))
    backdrop.objects[layer.target > 127] = number


def _obstacle(rng: Generator, box: Box, size: int) -> Array:
    """255 on a bar or on ragged patches near the box."""
    centre = (box.centre + rng.normal(0, 0.35, 2) * (box.w, box.h)) * size
    if rng.random() < 0.5:
        along = (_direction(rng) if rng.random() < 0.4 else np.array([rng.normal(0, 0.1), 1])) * size
        ends = [tuple(map(int, centre + sign * along)) for sign in (-1, 1)]
        thickness = max(1, int(rng.uniform(0.15, 1) * min(box.w, box.h) * size))
        return cv2.line(np.zeros((size, size), np.uint8), ends[0], ends[1], (255,), thickness)
    radius = int(box.size * size * rng.uniform(0.4, 1.3))
    near = cv2.circle(np.zeros((size, size), np.uint8), tuple(map(int, centre)), radius, (255,), -1)
    return near * (cloud(rng, size, int(rng.integers(8, 40))) > rng.uniform(-0.8, 0.5))
