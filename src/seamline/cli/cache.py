"""Show or clear the disk cache of analyses and binaries."""

from __future__ import annotations

import argparse

from seamline.cli.failure import Failure
from seamline.kernels import cache


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("show", "clear"), default="show")
    parser.add_argument("--clear", action="store_true", help="the same as 'clear'")


def run(arguments: argparse.Namespace) -> None:
    if arguments.clear or arguments.action == "clear":
        try:
            cache.clear()
        except OSError as error:
            raise Failure(f"cannot clear {cache.folder()}: {error.strerror}") from None
    entries, nbytes = cache.usage()
    limit = cache.MAX_BYTES / 2**20
    print(f"{cache.folder()}: {entries} entries, {nbytes / 2**20:.1f} of at most {limit:.0f} MiB")
