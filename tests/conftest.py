import functools
from pathlib import Path

import numpy as np
import pytest

from aptrack import Tracker
from aptrack.synthetic import SyntheticScene

FOOTAGE = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def footage():
    if not FOOTAGE.is_dir():
        pytest.skip("needs the research footage in ../shared/data, which is not ours to distribute")
    return FOOTAGE


@pytest.fixture(scope="session")
def loaded():
    """Keeps the default weights in memory, so that every `Tracker()` shares them."""
    return Tracker(device="cpu"), Tracker(device="cpu", backend="torch")


@pytest.fixture
def tracker(loaded):
    return loaded[0].spawn()


@pytest.fixture(scope="session")
def scene():
    return SyntheticScene(failures=False)


@pytest.fixture(scope="session")
def frames(scene):
    """frames(n): the scene's first n pairs, read-only, with X as 8-bit grey."""

    @functools.cache
    def pair(index):
        rgb, x = scene.frames(index)
        x = ((x - 7000) // 8).astype(np.uint8)
        rgb.flags.writeable = x.flags.writeable = False
        return rgb, x

    return lambda count: [pair(index) for index in range(count)]
