"""Loops and branches that are decided by a value on the device."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from seamline.errors import ArgumentError
from seamline.kernels.signature import Access
from seamline.location import bad_argument
from seamline.plan.commands import CommandKind
from seamline.runtime.buffer import Buffer
from seamline.runtime.context import context
from seamline.runtime.packing import describe
from seamline.symbolic.numbers import lift

Body = Callable[[], Any]

LIMIT = struct.Struct("q")
_ENDLESS = 2**63 - 1


def _packed_limit(limit: Any) -> bytes:
    if limit is not None and (not isinstance(limit, int | np.integer) or limit < 0):
        raise ArgumentError(f"max_iterations is {describe(limit)}; give a count, or None")
    return LIMIT.pack(_ENDLESS if limit is None else min(int(limit), _ENDLESS))


def _check(kind: CommandKind, flag: Any, bodies: list[Body]) -> None:
    if type(flag) is not Buffer or flag.dtype != np.int32 or flag.size != 1:
        given = flag if type(flag) is Buffer else describe(flag)
        raise bad_argument(kind.value, f"it is decided by a one-element int32 buffer, not {given}")
    if not flag._is_aligned(4):
        raise bad_argument(kind.value, "its int32 is not aligned; use a buffer of its own")
    for body in bodies:
        if not callable(body):
            raise bad_argument(kind.value, f"a body is a function, not {describe(body)}")


def _value_of(kind: CommandKind, flag: Buffer) -> int:
    flag._touch(kind.value, Access.READ)
    return int(flag.read().item())


def while_loop(flag: Buffer, body: Body, *, max_iterations: Any = None) -> None:
    """Runs `body()` for as long as `flag`, tested before each pass, is not zero.

    At `max_iterations` the loop stops and leaves the flag set.
    """
    _check(CommandKind.WHILE_LOOP, flag, [body])
    limit = lift(_packed_limit, max_iterations, command="while_loop")
    if context.recorder is not None:
        counter = flag.device.empty(1, np.int64)
        context.recorder.control(CommandKind.WHILE_LOOP, [flag, limit, counter], [body])
        return
    for _ in range(*LIMIT.unpack(limit)):
        if not _value_of(CommandKind.WHILE_LOOP, flag):
            break
        body()


def cond(flag: Buffer, then: Body, otherwise: Body | None = None) -> None:
    """Runs `then()` if `flag` is not zero, and `otherwise()` if it is."""
    _branch(CommandKind.COND, flag, [then] if otherwise is None else [then, otherwise])


def switch(index: Buffer, branches: Iterable[Body]) -> None:
    """Runs `branches[index]()`. An index out of range, negative ones included, runs nothing."""
    if not isinstance(branches, Iterable):
        raise bad_argument("switch", f"the branches are a list, not {describe(branches)}")
    _branch(CommandKind.SWITCH, index, list(branches))


def chosen_branch(kind: CommandKind, value: int, count: int) -> int | None:
    index = int(not value) if kind is CommandKind.COND else value
    return index if 0 <= index < count else None


def _branch(kind: CommandKind, flag: Buffer, bodies: list[Body]) -> None:
    _check(kind, flag, bodies)
    if context.recorder is not None:
        if bodies:
            context.recorder.control(kind, [flag], bodies)
    elif (index := chosen_branch(kind, _value_of(kind, flag), len(bodies))) is not None:
        bodies[index]()
