"""Track with the files that `aptrack export` writes, and only onnxruntime, NumPy and OpenCV.

    python exported_onnx.py EXPORT_DIR rgb.mp4 x.mp4 X Y W H

This is the least that a host in another language must do. It takes 8-bit video from aligned sensors, and leaves out
what the package adds: raw readings, failed sensors and re-detection.
"""

import json
import sys
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

folder, videos = Path(sys.argv[1]), [cv2.VideoCapture(name) for name in sys.argv[2:4]]
contract = json.loads((folder / "contract.json").read_text())
template_graph, search_graph = (onnxruntime.InferenceSession(folder / f"{n}.onnx") for n in ("template", "search"))
SIZE, MARGIN = contract["search_size"], (contract["search_size"] - contract["template_size"]) // 2


def pairs():
    while True:
        read, frames = zip(*(video.read() for video in videos), strict=True)
        if not all(read):
            return
        yield [cv2.cvtColor(frame, cv2.COLOR_BGR2RGB) for frame in frames]


def window_size(size):
    aspect = size[0] / size[1]
    squeeze = np.sqrt(aspect / np.clip(aspect, 1 / contract["max_aspect"], contract["max_aspect"]))
    return contract["search_factor"] * np.sqrt(size.prod()) * np.array([squeeze, 1 / squeeze])


def crop(frame, centre, size):
    window = window_size(size)
    corner, scale = centre - window / 2, window / SIZE
    matrix = np.column_stack([np.diag(scale), corner + scale / 2 - 0.5])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    picture = cv2.warpAffine(frame, matrix, (SIZE, SIZE), flags=flags)
    inside = cv2.warpAffine(np.ones(frame.shape[:2], np.uint8), matrix, (SIZE, SIZE), flags=flags) > 0
    (low, high), (dark, bright) = np.percentile(picture[inside], [1, 99]), contract["levels"]
    picture = ((picture - low) * (bright - dark) / max(high - low, 1) + dark).clip(0, 255)
    return np.where(inside[..., None], picture, contract["padding"]).astype(np.uint8)


def extent_of(size):
    return (size / window_size(size)).astype(np.float32)[None]


def remember(pair, centre, size, slot):
    templates = np.stack([crop(frame, centre, size)[MARGIN:-MARGIN, MARGIN:-MARGIN] for frame in pair])
    inputs = {"templates": templates, "extent": extent_of(size).repeat(2, 0), "slot": np.full(2, slot, np.int64)}
    return template_graph.run(None, inputs)[0][:, None]


def find(pair, centre, size):
    """The target's centre, size and score. Cells that agree with the strongest near the middle vote on them."""
    search = np.stack([crop(frame, centre, size) for frame in pair])[:, None]
    cells = search_graph.run(None, state | {"search": search})[0][0]
    moves = cells[:, 1:3] + cells[:, 3:5] / 2 - 0.5
    peak = np.argmax(cells[:, 0] * (0.1 + np.exp(-np.square(moves).sum(axis=1) / 0.045)))
    votes = cells[:, 0] * (np.linalg.norm(moves - moves[peak], axis=1) < 0.07)
    move, cell = (np.average(columns, axis=0, weights=votes) for columns in (moves, cells))
    return centre + move * window_size(size), cell[3:5] * window_size(size), cell[5]


frames, box = pairs(), np.array(sys.argv[4:8], float)
first, centre, size = next(frames), box[:2] + box[2:] / 2, box[2:]
state = {"initial": remember(first, centre, size, 0), "dynamic": remember(first, centre, size, 1)}
state["extent"], found, velocity = extent_of(size), size, np.zeros(2)
# The network has its own idea of where an object ends. Two looks average over how it falls on the patches.
correction = size / np.mean([find(first, centre + shift * size, size)[1] for shift in (-0.08, 0.08)], axis=0)
for index, pair in enumerate(frames, 1):
    place, sides, score = find(pair, centre + velocity / 2, size)
    if score > 0.3:
        velocity, change = (velocity + place - centre) / 2, (correction * sides / size) ** score
        centre, found, size = place, size * change, size * change**0.2  # the window lags, or errors would feed back
    if index % 5 == 0 and score > 0.65:
        state["dynamic"] = remember(pair, centre, size, 1)
    print(",".join(f"{value:.2f}" for value in (*(centre - found / 2), *found, score)))
