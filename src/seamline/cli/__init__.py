"""The `seamline` command. Each subcommand has `add_arguments(parser)` and `run(arguments)`."""

from __future__ import annotations

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Sequence

import seamline as sl
from seamline.cli.failure import Failure

_DESCRIPTION = "Record a Python function of small GPU kernels once; replay it on CUDA or OpenCL."
_SUBCOMMANDS = ("bench", "build", "demo", "devices", "explain", "cache")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="seamline", description=_DESCRIPTION)
    parser.add_argument("--version", action="version", version=f"seamline {sl.__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in _SUBCOMMANDS:
        module = importlib.import_module(f"{__name__}.{name}")
        subparser = subparsers.add_parser(name, help=module.__doc__, description=module.__doc__)
        subparser.set_defaults(run=module.run)
        module.add_arguments(subparser)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command line and returns its exit status."""
    try:
        arguments = _parser().parse_args(argv)  # imports take long enough to be interrupted
        arguments.run(arguments)
        sys.stdout.flush()
    except (Failure, sl.Error) as error:
        print(f"seamline: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # as under `| head`; Python flushes again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0
