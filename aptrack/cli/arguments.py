"""Every command's arguments. Imports nothing heavy."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

from .. import __version__

DATASETS = ("clips", "lasher", "rgbt234", "gtot", "visevent", "depthtrack", "vot-rgbd2022")


def parse_arguments(argv: list[str]) -> Namespace:
    parser = ArgumentParser("aptrack", description="Follow an object through RGB and thermal, depth or event video.")
    parser.add_argument("--version", action="version", version=f"aptrack {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, summary: str, module: str = "", extra: str = "") -> ArgumentParser:
        subparser = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        subparser.set_defaults(module=module or name, extra=extra)
        return subparser

    demo = command("demo", "track a generated scene in which each sensor fails in turn")
    demo.add_argument("--video", type=Path, default=Path("aptrack-demo.webm"), help="default: %(default)s")
    _add_tracker_options(demo)

    track = command("track", "track through videos, image folders or cameras")
    sources = "a video, image folder, TIFF or .npy stack, camera index or URL; - for none"
    track.add_argument("rgb", metavar="RGB", help=sources)
    track.add_argument("x", metavar="X", help="the same for the thermal, depth or event sensor")
    track.add_argument("--box", type=_box, action="append", metavar="X,Y,W,H", help="in the first frame; repeatable")
    track.add_argument("--out", type=Path, help=".txt, .csv or .jsonl (default: standard output)")
    track.add_argument("--video", type=Path, help=".webm, .mp4 or .avi, showing both sensors")
    track.add_argument("--video-height", type=_height, metavar="PIXELS", help="default: 192 for .webm, else 720")
    track.add_argument("--alignment", type=Path, metavar="FILE", help="text file with a 3x3 homography from X to RGB")
    _add_tracker_options(track)

    evaluate = command("eval", "run a benchmark and score it", module="evaluate")
    evaluate.add_argument("root", type=Path, metavar="ROOT", help="the dataset's folder")
    evaluate.add_argument("--dataset", required=True, type=str.lower, choices=DATASETS)
    evaluate.add_argument("--out", required=True, type=Path, metavar="DIR", help="for results, metrics and plots")
    evaluate.add_argument("--results", type=Path, nargs="+", metavar="DIR", help="score these instead of tracking")
    _add_tracker_options(evaluate)

    trax = command("trax", "serve the VOT toolkit", extra="trax")
    trax.add_argument("--x", choices=("depth", "ir"), default="depth", help="the second channel (default: depth)")
    _add_tracker_options(trax)

    train = command("train", "train or fine-tune weights; run it again to resume")
    train.add_argument("data", nargs="+", metavar="DATA", help="a folder of clips, or DATASET=FOLDER")
    train.add_argument("--out", required=True, type=Path, metavar="DIR", help="becomes the checkpoint")
    train.add_argument("--recipe", default="default", help="default, events, finetune, paper, or a JSON file")
    train.add_argument("--set", action="append", metavar="KEY=VALUE", help="change one of the recipe's settings")
    train.add_argument("--workers", type=int, help="data loading processes (default: 0 on a CPU, 8 on a GPU)")
    train.add_argument("--device", help="default: cuda if there is one, else cpu")

    export = command("export", "write the network as ONNX", extra="onnx")
    export.add_argument("out", type=Path, metavar="DIR")
    export.add_argument("--int8", action="store_true", help="for onnxruntime on CPUs (default: fp32)")
    export.add_argument("--weights", help="a checkpoint folder or Hub repository")

    bench = command("bench", "time each available backend")
    bench.add_argument("--clip", type=Path, metavar="DIR", help="a labelled clip (default: a generated 640x480 one)")
    bench.add_argument("--frames", type=int, default=100, help="default: %(default)s")
    _add_tracker_options(bench)

    # argparse would take a box that starts left of the frame, "-5,10,...", for an option.
    words = iter(argv)
    return parser.parse_args([f"--box={next(words, '')}" if word == "--box" else word for word in words])


def _add_tracker_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("tracker")
    group.add_argument("--weights", help="a checkpoint folder or Hub repository")
    group.add_argument("--revision", help="the repository's branch, tag or commit")
    group.add_argument("--device", help="default: cuda if there is one, else cpu")
    group.add_argument("--backend", help="auto (default), torch, onnxruntime or cuda-graphs")
    group.add_argument("--threads", type=int, help="the most CPU cores for the network")
    group.add_argument("--update-interval", type=int, metavar="FRAMES", help="default: 5; 0 never updates the template")
    group.add_argument("--update-threshold", type=float, metavar="SCORE", help="default: 0.65")
    group.add_argument("--no-redetect", dest="redetect", action="store_false", help="no wider search while lost")


def tracker_options(arguments: Namespace) -> dict[str, Any]:
    """The keywords for `Tracker` that were given."""
    names = ("weights", "revision", "device", "backend", "threads", "update_interval", "update_threshold", "redetect")
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def _box(text: str) -> tuple[float, ...]:
    try:
        x, y, w, h = map(float, text.strip("()[] ").replace(",", " ").split())
    except ValueError:
        raise ArgumentTypeError(f"expected four numbers x,y,w,h, got {text!r}") from None
    return x, y, w, h


def _height(text: str) -> int:
    if not text.isdecimal() or int(text) < 32:
        raise ArgumentTypeError(f"expected a whole number of pixels, 32 or more, got {text!r}")
    return int(text)
