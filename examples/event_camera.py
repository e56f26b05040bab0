"""Follow a target with raw events alone."""

import numpy as np

from aptrack import Tracker, events_to_frame, slice_events

# Stands in for a recording: a ring that moves right at 90 pixels a second, ON at its front and OFF at its back.
rng = np.random.default_rng(0)
t, angle = np.sort(rng.uniform(0, 1, 60_000)), rng.uniform(0, 2 * np.pi, 60_000)
events = np.column_stack([t, 60 + 90 * t + 20 * np.cos(angle), 90 + 20 * np.sin(angle), np.cos(angle) > 0])

frame_times = np.arange(1, 31) / 30
frames = (events_to_frame(window, width=240, height=180) for window in slice_events(events, frame_times))

tracker = Tracker()
tracker.init(None, next(frames), (40, 70, 43, 40))
for frame in frames:
    print(*(round(value) for value in tracker.track(None, frame).box))
