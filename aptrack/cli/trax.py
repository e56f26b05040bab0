"""`aptrack trax`."""

from argparse import Namespace

from ..evaluation.trax_server import serve
from ..tracker import Tracker
from .arguments import tracker_options


def run(arguments: Namespace) -> None:
    serve(Tracker(**tracker_options(arguments)), arguments.x)
