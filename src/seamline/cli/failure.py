"""How a subcommand gives up."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from seamline.files import replacing


class Failure(Exception):
    """Ends the command with this message, no traceback and exit status 1."""


@contextmanager
def output_file(path: Path) -> Iterator[BinaryIO]:
    """If writing fails, so does the command, and an older file stays as it was."""
    try:
        with replacing(path) as file:
            yield file
    except OSError as error:
        raise Failure(f"cannot write {path}: {error.strerror or error}") from None
