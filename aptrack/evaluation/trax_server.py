"""The tracker as the VOT toolkit drives it."""

from pathlib import Path

import trax

from ..boxes import Box
from ..io.sources import read_image
from ..tracker import Tracker


def serve(tracker: Tracker, x_channel: str) -> None:
    """Answer TraX requests for `color` and `x_channel` ("depth" or "ir") until the toolkit quits."""
    channels = ["color", x_channel]
    with trax.Server([trax.Region.RECTANGLE], [trax.Image.PATH], channels, tracker_name="aptrack") as server:
        while (request := server.wait()).type != "quit":
            rgb, x = (read_image(Path(request.image[channel].path())) for channel in channels)
            if request.type == "initialize":
                box, score = Box(*request.objects[0][0].bounds()), 1.0
                tracker.init(rgb, x, box)
            else:
                result = tracker.track(rgb, x)
                box, score = result.box, result.score
            server.status([(trax.Rectangle.create(*box), {"confidence": score})])
