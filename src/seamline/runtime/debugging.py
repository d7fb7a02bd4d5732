"""`SEAMLINE_CHECK` and `SEAMLINE_EAGER`, and all that the runtime knows of the checker.

Launches and replays only test the attributes below. The environment is read again wherever that
is cheap beside the work anyway: when a buffer is made, and at a graph's first call.
"""

from __future__ import annotations

import importlib
import os
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from seamline.backends.base import Function
    from seamline.kernels.signature import Access
    from seamline.runtime.buffer import Buffer
    from seamline.runtime.device import Device

_OFF = ("", "0", "false", "no", "off")
_PLUG_IN = "seamline.checking.checker"

# Asking `os.environ` for two absent names would add a third to the cost of an allocation.
_environment = getattr(os.environ, "_data", os.environ)
_encoded = getattr(os.environ, "encodekey", str)
_CHECK, _EAGER = _encoded("SEAMLINE_CHECK"), _encoded("SEAMLINE_EAGER")


class Checker(Protocol):
    """Hears of every eager command. Its methods raise `CheckError`."""

    def allocated(self, buffer: Buffer) -> None: ...

    def exposed(self, buffer: Buffer) -> None:
        """Another library may use this memory from now on, at any time."""

    def touch(self, label: str, operands: Sequence[Any], accesses: Sequence[Access | None]) -> None:
        """Comes before a command that reads or writes every byte of its buffers."""

    def launch(
        self,
        device: Device,
        function: Function,
        operands: Sequence[Any],
        accesses: Sequence[Access | None],
    ) -> None:
        """Runs a kernel, in the runtime's place."""

    def host(self, function: Callable[..., Any], args: Sequence[Any]) -> None:
        """Runs a host seam, in the runtime's place."""

    def external(self, device: Device, function: Callable[..., Any], args: Sequence[Any]) -> None:
        """Runs an external call, in the runtime's place."""


checker: Checker | None = None
is_eager = False
is_on = False  # either of them

_starting = threading.Lock()


def _is_set(key: str) -> bool:
    value = _environment.get(key)
    return value is not None and os.fsdecode(value).strip().lower() not in _OFF


def refresh() -> bool:
    """Reads the variables. Returns `is_on`."""
    global checker, is_eager, is_on
    if not _is_set(_CHECK):
        checker = None  # with all that it knew, which unchecked commands would make untrue
    elif checker is None:
        with _starting:
            checker = checker or importlib.import_module(_PLUG_IN).Checker()
    is_eager = _is_set(_EAGER)
    is_on = is_eager or checker is not None
    return is_on
