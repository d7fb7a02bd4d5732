"""Keeps a kernel's `printf` from being heard more than once."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager

_STDOUT = 1


def _flush_c_streams() -> None:
    ctypes.CDLL(None).fflush(None)


@contextmanager
def muted() -> Iterator[None]:
    """Drivers write to the descriptor itself, past `sys.stdout`."""
    _flush_c_streams()
    with open(os.devnull, "wb") as nowhere, open(os.dup(_STDOUT), "wb") as original:
        try:
            os.dup2(nowhere.fileno(), _STDOUT)
            yield
        finally:
            _flush_c_streams()
            os.dup2(original.fileno(), _STDOUT)
