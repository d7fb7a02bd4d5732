"""The real NumPy arrays that a function hands to commands while it is recorded.

Such an array is used by reference, so each call sees what it holds then. That is right only if the
function leaves it alone: it must not change an array after a command has taken it, nor compute on
one that a command is yet to fill. An array that the function made itself is made again for each
call, if the graph writes it or returns it.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from seamline.errors import CaptureError
from seamline.location import Location, here, user_frame
from seamline.plan.views import Array, DType, HostRoot, HostView
from seamline.symbolic.arrays import host_view
from seamline.tracing.bytecode import Usage, Use


def _cut(offset: int, shape: Any, strides: Any, dtype: DType, root: Array) -> Array:
    return np.ndarray(shape, dtype, root.reshape(-1, order="A"), offset, strides)


@dataclass
class _Taken:
    root: HostRoot
    written_at: Location | None = None
    returned: bool = False
    names: set[str] = field(default_factory=set)  # by which the user's code knows it


class HostArrays:
    def __init__(self) -> None:
        self.views: list[HostView] = []
        self._taken: dict[int, _Taken] = {}
        self._contents: dict[Any, tuple[Array, bytes, Location]] = {}

    def view(self, array: Array, *, written: bool = False, returned: bool = False) -> HostView:
        base = array.base
        is_part = isinstance(base, np.ndarray) and base.flags.owndata and base.flags.forc
        whole: Array = base if is_part and array.size else array  # type: ignore[assignment]
        taken = self._taken.setdefault(id(whole), _Taken(HostRoot(held=whole)))
        taken.returned |= returned
        if written:
            taken.written_at = here()
            taken.names.update(_names_of(whole, user_frame().f_locals.items()))
        layout = (array.ctypes.data - whole.ctypes.data, array.shape, array.strides, array.dtype)
        if (id(whole), layout) in self._contents:
            _require_unchanged(*self._contents[id(whole), layout])
        else:
            self._contents[id(whole), layout] = (array, array.tobytes(), here())
        steps = () if whole is array else (partial(_cut, *layout),)
        self.views.append(host_view(taken.root, steps, array))
        return self.views[-1]

    def is_written(self, array: Array) -> bool:
        return any(t.written_at and _touch(array, t.root.held) for t in self._taken.values())

    def check(self, usage: Usage, reachable: Iterable[tuple[str, Any]]) -> None:
        reachable = list(reachable)
        while self._contents:
            _require_unchanged(*self._contents.popitem()[1])
        for taken in self._taken.values():
            if taken.written_at is None:
                continue
            for name in taken.names.union(_names_of(taken.root.held, reachable)):
                if Use.COMPUTED in usage.of(name):
                    raise CaptureError(
                        f"the command at {taken.written_at} fills '{name}' only when the graph "
                        "runs, and the function also computes on it. Compute at each call with "
                        "sl.host(fn, ...), or after the call; to loop on it, use sl.while_loop"
                    )

    def renew_locals(self) -> None:
        """Call once nothing refers to the function's own arrays but this object."""
        for taken in self._taken.values():
            root = taken.root
            if (taken.written_at or taken.returned) and root.held is not None:
                if not root.held.flags.owndata:
                    continue
                initial, reference = root.held.copy("K"), weakref.ref(root.held)
                root.held = None
                root.held = reference()
                if root.held is None:
                    root.make = partial(initial.copy, "K")


def _touch(a: Array, b: Any) -> bool:
    (start, stop), (other_start, other_stop) = byte_bounds(a), byte_bounds(b)
    return bool(start < other_stop and other_start < stop)


def _names_of(array: Any, named: Iterable[tuple[str, Any]]) -> Iterator[str]:
    return (
        name
        for name, value in named
        if issubclass(type(value), np.ndarray) and _touch(value, array)
    )


def _require_unchanged(array: Array, contents: bytes, location: Location) -> None:
    if array.tobytes() != contents:
        raise CaptureError(
            f"the array that the command at {location} takes is changed later in the function, "
            "but a replay reads it only once, at the call. Pass a copy (array.copy()), or change "
            "it in a seam with sl.host"
        )
