"""Follow two targets with one loaded model and one call a frame."""

from aptrack import Tracker, track_many
from aptrack.synthetic import SyntheticScene

frames = iter(SyntheticScene(length=20, failures=False))
rgb, thermal = next(frames)

red = Tracker()
blue = red.spawn()
red.init(rgb, thermal, (101, 222, 84, 56))
blue.init(rgb, thermal, (500, 35, 70, 50))
for rgb, thermal in frames:
    print([[round(value) for value in result.box] for result in track_many([red, blue], rgb, thermal)])
