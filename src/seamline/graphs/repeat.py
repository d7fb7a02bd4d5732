"""The shortest way to replay: a call with the very buffers of the call before.

Buffers are immutable, so their identity settles the key, the overlaps, the alignments and the
addresses. Only the guards and the numbers are left to look at.
"""

from __future__ import annotations

import weakref
from typing import Any

from seamline.graphs.cache import Entry
from seamline.replay.call import Call
from seamline.replay.scope import Scope
from seamline.runtime.buffer import Buffer
from seamline.symbolic.numbers import Specialised
from seamline.tracing.guards import broken

MISSED: Any = object()


class Repeat:
    __slots__ = ("_binding", "_entry", "_references")

    def __init__(self, entry: Entry, scope: Scope, args: tuple[Any, ...]) -> None:
        self._entry = entry
        self._references = [weakref.ref(arg) if type(arg) is Buffer else None for arg in args]
        replayer = entry.replayer
        is_bare = replayer.is_one_launch and replayer.recording.result is None
        self._binding = replayer.binding(scope) if is_bare else None

    @staticmethod
    def suits(args: tuple[Any, ...]) -> bool:
        return {Buffer, float, int}.issuperset(map(type, args))

    def run(self, args: tuple[Any, ...]) -> Any:
        """The call's result, or `MISSED` if it is not a repeat."""
        if len(args) != len(self._references):
            return MISSED
        buffers, numbers = [], []
        for reference, arg in zip(self._references, args):  # noqa: B905
            if reference is not None:
                if reference() is not arg or arg is None:
                    return MISSED
                buffers.append(arg)
            elif type(arg) is float or type(arg) is int:
                numbers.append(arg)
            else:
                return MISSED
        conditions, replayer = self._entry.conditions, self._entry.replayer
        if broken(conditions.guards, (conditions.function,)):
            return MISSED
        try:
            values = replayer.recording.trace.evaluate(numbers)
        except Specialised:
            return MISSED
        if self._binding is not None and replayer.launch_again(self._binding, values):
            return None
        return replayer.call(Scope(replayer.recording, Call.of(buffers), values))
