"""The shortest way to replay: a call with the very buffers of the call before.

Buffers are immutable, so their identity settles the key, the overlaps, the alignments and the
addresses. Only the guards and the numbers are left to look at.
"""

from __future__ import annotations

import weakref
from typing import Any

from seamline.graphs.cache import Entry
from seamline.replay.scope import Scope
from seamline.runtime.buffer import Buffer
from seamline.symbolic.numbers import Specialised
from seamline.tracing.guards import broken


class Repeat:
    __slots__ = ("_binding", "_entry", "_references")

    def __init__(self, entry: Entry, scope: Scope, args: tuple[Any, ...]) -> None:
        self._entry = entry
        self._binding = entry.replayer.binding(scope)
        self._references = [weakref.ref(arg) if type(arg) is Buffer else None for arg in args]

    @staticmethod
    def suits(entry: Entry, args: tuple[Any, ...]) -> bool:
        returns_nothing = entry.replayer.recording.result is None
        return returns_nothing and {Buffer, float, int}.issuperset(map(type, args))

    def run(self, args: tuple[Any, ...]) -> bool:
        """Replays if it can, and says whether it did."""
        if len(args) != len(self._references):
            return False
        numbers = []
        for reference, arg in zip(self._references, args):  # noqa: B905
            if reference is not None:
                if reference() is not arg or arg is None:
                    return False
            elif type(arg) is float or type(arg) is int:
                numbers.append(arg)
            else:
                return False
        conditions, replayer = self._entry.conditions, self._entry.replayer
        if broken(conditions.guards, (conditions.function,)):
            return False
        try:
            values = replayer.recording.trace.evaluate(numbers)
        except Specialised:
            return False
        return replayer.launch_again(self._binding, values)
