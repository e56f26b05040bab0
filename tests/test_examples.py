"""The examples run as written. test_backends.py runs the one that needs an export."""

import re
import runpy
from pathlib import Path

import cv2
import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def output(loaded, capsys):
    def run(name):
        runpy.run_path(str(EXAMPLES / name))
        return capsys.readouterr().out.splitlines()

    return run


def numbers(line):
    return np.array(re.findall(r"\d+\.?\d*", line), float)


def test_quickstart(output, scene):
    assert numbers(output("quickstart.py")[-1])[:4] == pytest.approx(scene.box(39), abs=12)


def test_many_targets(output, scene):
    assert numbers(output("many_targets.py")[-1]) == pytest.approx([*scene.box(19), 449, 35, 70, 50], abs=10)


def test_event_camera(output):
    assert numbers(output("event_camera.py")[-1]) == pytest.approx([127, 70, 43, 40], abs=8)


def test_compare_with_csrt(output):
    if not hasattr(cv2, "TrackerCSRT"):
        with pytest.raises(SystemExit, match="opencv-contrib-python-headless"):
            output("compare_with_csrt.py")
        return
    ours, theirs = output("compare_with_csrt.py")
    assert numbers(ours)[0] > numbers(theirs)[0]
