"""Turns the size arguments of a launch into a checked `Geometry`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from seamline.backends.base import Function
from seamline.errors import ArgumentError
from seamline.plan.commands import Geometry
from seamline.runtime.packing import describe
from seamline.symbolic.numbers import Traced, lift

_CACHED = 256


def _sizes(name: str, given: Any, least: int) -> tuple[int, ...]:
    sizes = given if isinstance(given, tuple) else (given,)
    if not 1 <= len(sizes) <= 3:
        raise ArgumentError(f"{name} has {len(sizes)} dimensions; a launch has one to three")
    for size in sizes:
        if isinstance(size, bool) or not isinstance(size, int | np.integer):
            raise ArgumentError(f"{name} takes integers, not {describe(size)}")
        if not least <= size < 1 << 63:
            raise ArgumentError(f"{name} is {given}; each size must be at least {least}")
    return tuple(map(int, sizes))


def _tuple(*items: Any) -> tuple[Any, ...]:
    return items


def _whole(sizes: Any) -> Any:
    """One value, traced if any of the sizes is."""
    if type(sizes) is Traced or not isinstance(sizes, tuple | list):
        return sizes
    return lift(_tuple, *sizes)


class Geometries:
    """The launch sizes of one kernel."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._of_plain_size: dict[int, Geometry] = {}

    def resolve(
        self, global_size: Any, local_size: Any, grid: Any, block: Any, shared_bytes: Any
    ) -> Geometry | Traced:
        name = self._function.signature.name
        plain = type(global_size) is int and type(shared_bytes) is int and not shared_bytes
        plain = plain and local_size is None and grid is None and block is None
        if plain and (known := self._of_plain_size.get(global_size)):
            return known
        sizes = map(_whole, (global_size, local_size, grid, block))
        geometry: Geometry = lift(self._make, *sizes, shared_bytes, command=name)
        if plain and len(self._of_plain_size) < _CACHED:
            self._of_plain_size[global_size] = geometry
        return geometry

    def _make(
        self, global_size: Any, local_size: Any, grid: Any, block: Any, shared: Any
    ) -> Geometry:
        (shared_bytes,) = _sizes("shared_bytes", shared, 0)
        local: tuple[int, ...] | None
        if global_size is not None and grid is None and block is None:
            total = _sizes("global_size", global_size, 0)
            local = None if local_size is None else _sizes("local_size", local_size, 1)
        elif grid is not None and block is not None and global_size is None and local_size is None:
            groups, local = _sizes("grid", grid, 0), _sizes("block", block, 1)
            groups += (1,) * (len(local) - len(groups))
            local += (1,) * (len(groups) - len(local))
            total = tuple(count * size for count, size in zip(groups, local, strict=True))
        else:
            raise ArgumentError("give global_size= (and local_size=), or grid= and block=")
        geometry = Geometry(total, self._checked_local(total, local), shared_bytes)
        if shared_bytes > self._function.max_local_bytes:
            raise ArgumentError(
                f"it asks for {shared_bytes:,} bytes of local memory, and this device has "
                f"{self._function.max_local_bytes:,} for it"
            )
        if not geometry.empty:
            self._function.check(geometry)
        return geometry

    def _checked_local(
        self, total: tuple[int, ...], local: tuple[int, ...] | None
    ) -> tuple[int, ...] | None:
        required = self._function.signature.required_local_size
        if required is not None:
            local = local or required[: len(total)]
            if (*local, 1, 1)[:3] != required:
                raise ArgumentError(f"the kernel requires a local size of {required}, not {local}")
        if local is None:
            return None
        if len(local) != len(total) or any(t % n for t, n in zip(total, local, strict=True)):
            raise ArgumentError(
                f"local_size {local} does not divide global_size {total}; round the global size "
                "up, or leave local_size out"
            )
        if math.prod(local) > self._function.max_group_size:
            raise ArgumentError(
                f"a work-group of {local} is larger than the {self._function.max_group_size} "
                "work-items that this kernel can have on this device"
            )
        return local
