"""Spells a few built-ins as the compiler's own, in generated kernels for PoCL on a CPU.

Some builds of PoCL call their library even for `sqrt`, which keeps a loop from being vectorised.
Only functions that have exactly one right result are exchanged.
"""

from __future__ import annotations

from dataclasses import replace

from seamline.kernels import datatypes as dt
from seamline.kernels import syntax as s

_EXACT = {"sqrt", "fabs", "fma", "floor", "ceil", "trunc", "copysign"}
_SUFFIXES: dict[dt.Type, str] = {dt.FLOAT: "f", dt.DOUBLE: ""}


def with_intrinsics(unit: s.Unit) -> s.Unit:
    def change(node: s.Node) -> s.Node:
        if isinstance(node, s.Builtin) and node.name in _EXACT and node.type in _SUFFIXES:
            return replace(node, name=f"__builtin_{node.name}{_SUFFIXES[node.type]}")
        return node

    return s.rewrite(unit, change)
