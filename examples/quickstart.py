"""Follow one target through RGB and 16-bit thermal frames."""

from aptrack import Tracker
from aptrack.synthetic import SyntheticScene

camera = SyntheticScene(length=40)  # stands in for your sensors
frames = iter(camera)

tracker = Tracker()
rgb, thermal = next(frames)
tracker.init(rgb, thermal, box=(101, 222, 84, 56))
for rgb, thermal in frames:
    result = tracker.track(rgb, thermal)
    print("lost" if result.lost else "at", *(round(value) for value in result.box), f"score {result.score:.2f}")
