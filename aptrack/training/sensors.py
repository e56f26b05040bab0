"""Simulated X sensors, and what real cameras do to a picture.

Each `draw_*` function fixes a sensor's character once, so that a scene's three views agree.
"""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from ..boxes import Array
from ..crops import stretch
from ..events import render_polarity
from .canvas import TARGET, Canvas, blend, cloud, grey, to_bytes

Sensor = Callable[[Canvas], Array]
Effect = Callable[[Array], Array]


def draw_x_sensor(rng: Generator, masked: bool) -> Sensor:
    """Depth needs masks; heat and events can be had from any picture."""
    kinds = [_draw_thermal, _draw_events, _draw_depth]
    return kinds[rng.choice(3, p=[0.5, 0.22, 0.28] if masked else [0.7, 0.3, 0])](rng)


def _draw_material(rng: Generator) -> Effect:
    """A smooth random function of colour, 0 to 1: surfaces keep their edges but not their brightness."""
    mixing = rng.normal([[0.3, 0.4, 0.3]], 0.45).astype(np.float32)
    mixing *= np.sign(mixing.sum()) / max(abs(mixing.sum()), 0.5)
    curve = np.interp(np.arange(256), np.linspace(0, 255, 5), np.cumsum(rng.normal(0, 1, 5)))
    curve = ((curve - curve.min()) / np.ptp(curve)).astype(np.float32)
    return lambda picture: cv2.LUT(cv2.transform(picture, mixing), curve)


def _draw_thermal(rng: Generator) -> Sensor:
    material, blur = _draw_material(rng), rng.uniform(0.5, 1.6)
    heat = rng.normal(0.7, 0.45, 256).astype(np.float32)
    if rng.random() < 0.6:  # things of a kind are equally warm
        heat[:] = heat[TARGET] + rng.normal(0, 0.08, 256)
    texture, background = rng.uniform(0.15, 0.6), rng.uniform(0.35, 1)

    def sense(canvas: Canvas) -> Array:
        surface, size = material(canvas.picture), len(canvas.picture)
        image = np.where(canvas.objects > 0, cv2.LUT(canvas.objects, heat) + texture * surface, background * surface)
        image = image + 0.05 * cloud(rng, size, 4)
        return stretch(cv2.GaussianBlur(image.astype(np.float32), (0, 0), blur)[..., None] + 10)

    return sense


def _draw_depth(rng: Generator) -> Sensor:
    material, slope = _draw_material(rng), rng.normal([0, -0.4], [0.2, 0.3]).astype(np.float32)
    distance = rng.normal(-rng.uniform(0.03, 0.6), 0.12, 256).astype(np.float32)
    distance[TARGET + 1] = distance[TARGET] - rng.uniform(0.05, 0.3)
    holes, terraces, as_disparity = rng.uniform(1.2, 4), rng.uniform(0.1, 0.6), rng.random() < 0.15

    def sense(canvas: Canvas) -> Array:
        size = len(canvas.picture)
        axis = np.linspace(-0.5, 0.5, size, dtype=np.float32)
        surface = cv2.GaussianBlur(material(canvas.picture), (0, 0), 2.5)
        ground = slope[0] * axis + slope[1] * axis[:, None] + terraces * (np.round(surface * 3) / 3 - 0.5)
        solid = (canvas.objects > 0).astype(np.float32)
        bulge = cv2.LUT(canvas.objects, distance) - 0.08 * cv2.blur(solid, (15, 15)) + 0.04 * surface
        depth = 3 + np.where(solid > 0, bulge + slope @ (canvas.box.centre - 0.5), ground)
        edges = cv2.blur(np.abs(depth - np.roll(depth, 3, axis=1)).astype(np.float32), (3, 3))
        missing = cloud(rng, size, 30) * 0.6 + cloud(rng, size, 7) * 0.5 + 8 * edges > holes
        return stretch(np.where(missing, 0, 1 / depth if as_disparity else depth)[..., None])

    return sense


def _draw_events(rng: Generator) -> Sensor:
    threshold, noise, camera_moves = rng.uniform(0.1, 0.35), rng.uniform(0, 0.02), rng.random() < 0.6

    def sense(canvas: Canvas) -> Array:
        size = len(canvas.picture)
        now = np.log(cv2.cvtColor(canvas.picture, cv2.COLOR_RGB2GRAY).astype(np.float32) + 12)

        def moved(image: Array, by: Array) -> Array:
            matrix = np.column_stack([np.eye(2), by])
            return cv2.warpAffine(image, matrix, (size, size), borderMode=cv2.BORDER_REPLICATE)

        moving = moving_parts(rng, canvas).astype(np.float32)
        own = rng.normal(0, 2.5, 2)
        moving = np.maximum(moving, moved(moving, own))
        change = now - np.where(moving > 0.5, moved(now, own), moved(now, rng.normal(0, 1.2, 2) * camera_moves))
        return fire(rng, change, threshold, threshold * (0.2 + 12 * noise))

    return sense


def moving_parts(rng: Generator, canvas: Canvas) -> Array:
    """Without a mask the moving region is blurred and ragged, or it would give the box away."""
    if canvas.objects.any():
        return canvas.objects > 0
    return cv2.blur(canvas.target, (21, 21)) + 40 * cloud(rng, len(canvas.target), 12) > 110


def fire(rng: Generator, change: Array, threshold: float, noise: float) -> Array:
    """The picture of the events that a change of log brightness sets off."""
    grain = rng.standard_normal(min(change.size, 99_991), np.float32)  # repeated over a large frame, to save time
    change = change + np.resize(grain * noise, change.shape)
    return render_polarity(np.sign(change).astype(np.int8) * (np.abs(change) > threshold))


def recolour(rng: Generator, picture: Array) -> Array:
    """The same thing in plainly other colours."""
    curves = [
        np.interp(np.arange(256), [0, 85, 170, 255], rng.uniform(0, 255, 4) * 0.7 + [0, 25, 50, 75]) for _ in range(3)
    ]
    return cv2.LUT(picture, to_bytes(np.stack(curves, axis=-1))[None]) if picture.shape[2] == 3 else 255 - picture


def draw_camera(rng: Generator, colour: bool) -> Effect:
    """Channel order, polarity and resolution hold for a scene; light, blur and noise change with each view."""
    order = rng.permutation(3) if colour and rng.random() < 0.3 else np.arange(3)
    monochrome, inverted = colour and rng.random() < 0.1, not colour and rng.random() < 0.12
    resolution = np.exp(rng.uniform(np.log(0.28), 0)) if rng.random() < 0.4 else 1.0

    def film(picture: Array) -> Array:
        size = len(picture)
        picture = grey(picture) if monochrome else 255 - picture if inverted else picture
        tint = rng.normal(0, 0.05, 3) * (colour and not monochrome)
        curves = 255 * (np.arange(256)[:, None] / 255) ** np.exp(rng.normal(0, 0.22) + tint)
        picture = cv2.LUT(np.ascontiguousarray(picture[..., order]), to_bytes(curves)[None])
        if rng.random() < 0.2:  # shadows
            shade = to_bytes(120 * cloud(rng, size, int(rng.integers(3, 7)))) // 2
            picture = blend(picture, np.zeros_like(picture), shade)
        if rng.random() < 0.1:
            picture = _motion_blur(rng, picture, int(rng.integers(3, 12)))
        side = int(np.clip(size * resolution * np.exp(rng.normal(0, 0.2)), 24, size))
        picture = cv2.resize(picture, (side, side), interpolation=cv2.INTER_AREA)
        if rng.random() < 0.3:
            picture = noisy(rng, picture, rng.uniform(1, 10), colour and not monochrome)
        if rng.random() < 0.3:
            encoded = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(25, 90))])[1]
            picture = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
        return cv2.resize(picture, (size, size))

    return film


def draw_failure(rng: Generator, colour: bool) -> Effect:
    """Darkness, smoke, glare, defocus or a dead sensor, which leave little or nothing of the picture."""
    kind = rng.choice(["dark", "smoke", "glare", "defocus", "dead"], p=[0.3, 0.35, 0.1, 0.1, 0.15])
    severity = rng.random()

    def fail(picture: Array) -> Array:
        size = len(picture)
        if kind == "smoke":
            smoke = grey(
                to_bytes(rng.uniform(90, 220) + 14 * cloud(rng, size, 5) + 5 * cloud(rng, size, 14))[..., None].repeat(
                    3, 2
                )
            )
            return blend(picture, smoke, to_bytes(200 + 90 * severity + 70 * cloud(rng, size, int(rng.integers(2, 6)))))
        if kind == "glare":
            return to_bytes(picture + (140 + 140 * severity + 50 * cloud(rng, size, 3))[..., None])
        if kind == "defocus":
            return cv2.blur(cv2.blur(picture, (int(8 + 25 * severity),) * 2), (9, 9))
        side = int(rng.integers(size // 3, size + 1))
        gain = 0 if kind == "dead" else 0.1 * 0.1**severity
        dim = cv2.resize(picture, (side, side), interpolation=cv2.INTER_AREA) * np.float32(gain) + rng.uniform(0, 8)
        return cv2.resize(stretch(noisy(rng, dim, rng.uniform(0, 3), colour)), (size, size))

    return fail


def misalign(picture: Array, shift: Array, scale: float) -> Array:
    """Two cameras never agree to the pixel."""
    size = len(picture)
    matrix = np.column_stack([np.eye(2) * scale, shift + (1 - scale) * size / 2])
    return cv2.warpAffine(picture, matrix, (size, size), borderMode=cv2.BORDER_REPLICATE)


def noisy(rng: Generator, picture: Array, deviation: float, colour: bool) -> Array:
    noise = rng.standard_normal((*picture.shape[:2], 3 if colour else 1), np.float32)
    return to_bytes(picture + noise * np.float32(deviation))


def _motion_blur(rng: Generator, picture: Array, length: int) -> Array:
    end = np.round(length / 2 * np.sin(rng.uniform(0, np.pi) + np.array([0, np.pi / 2]))).astype(int)
    kernel = cv2.line(np.zeros((15, 15), np.float32), tuple((7 - end).tolist()), tuple((7 + end).tolist()), (1,))
    return cv2.filter2D(picture, -1, kernel / kernel.sum())
