"""Overlap and speed beside OpenCV's CSRT, in one run, on a scene in which smoke hides the target for a while.

CSRT is in opencv-contrib-python-headless. Install that in place of opencv-python-headless, never beside it.
"""

import time

import cv2
import numpy as np

from aptrack import Tracker
from aptrack.boxes import iou
from aptrack.synthetic import SyntheticScene

if not hasattr(cv2, "TrackerCSRT"):
    raise SystemExit(__doc__)

scene = SyntheticScene(length=100)
(rgb, thermal), *frames = scene
ours, csrt = Tracker(), cv2.TrackerCSRT.create()
ours.init(rgb, thermal, scene.box(0))
csrt.init(rgb, [round(value) for value in scene.box(0)])

for name, track in (("aptrack", lambda *pair: ours.track(*pair).box), ("CSRT", lambda rgb, _: csrt.update(rgb)[1])):
    start = time.perf_counter()
    boxes = [track(*pair) for pair in frames]
    rate = len(frames) / (time.perf_counter() - start)
    overlap = np.mean([iou(box, scene.box(index)) for index, box in enumerate(boxes, 1)])
    print(f"{name:8} mean IoU {overlap:.2f} at {rate:.0f} fps")
