"""The `aptrack` command. Each subcommand's module is imported only when it runs."""

import logging
import os
import sys
from importlib import import_module

from .arguments import parse_arguments


def main(argv: list[str] | None = None) -> int:
    arguments = parse_arguments(sys.argv[1:] if argv is None else argv)
    # Our own one-line errors say what went wrong.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("aptrack").setLevel(logging.INFO)
    try:
        import_module(f".{arguments.module}", __name__).run(arguments)
    except KeyboardInterrupt:
        print("aptrack: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except ModuleNotFoundError as error:
        if not arguments.extra:
            raise
        print(f"aptrack: error: {error}; install the extra: aptrack[{arguments.extra}]", file=sys.stderr)
        return 1
    except (OSError, ValueError, TypeError) as error:
        print("aptrack: error:", " ".join(str(error).splitlines()), file=sys.stderr)
        return 1
    return 0
