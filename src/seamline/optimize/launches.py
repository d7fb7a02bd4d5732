"""Which commands can be rewritten as code, and fills and copies as launches."""

from __future__ import annotations

from dataclasses import replace

from seamline.backends.base import Function
from seamline.kernels import syntax
from seamline.kernels.signature import Access
from seamline.optimize.target import Target
from seamline.plan.commands import Command, CommandKind, Geometry

_TYPES = {"i1": "char", "i2": "short", "i4": "int", "i8": "long", "f4": "float", "f8": "double"}
_TYPES |= {
    "u1": "uchar",
    "u2": "ushort",
    "u4": "uint",
    "u8": "ulong",
    "b1": "uchar",
    "f2": "ushort",
}
_TEXTS = {
    CommandKind.FILL: "kernel void fill(global T *to, T value) { to[get_global_id(0)] = value; }",
    CommandKind.COPY: """kernel void copy(global T *to, global const T *from) {
        to[get_global_id(0)] = from[get_global_id(0)];
    }""",
}
# Under any other option, a compiler may round differently once the code around has changed.
_HARMLESS_OPTIONS = ("-w", "-W", "-g", "-U", "-cl-std=CL1", "-cl-kernel-arg-info", "-cl-single-")


def tree_of(function: Function) -> tuple[syntax.Unit, syntax.Function] | str:
    """A kernel's syntax tree and that of its program; or why it must run as it was built."""
    origin = function.origin
    if origin is None:
        return "it was not compiled from OpenCL C"
    for option in origin.source.options:
        if not option.startswith(_HARMLESS_OPTIONS):
            return f"it was compiled with {option}"
    if origin.unit is None:
        return "the driver may read its source otherwise than clang"
    return origin.unit, next(k for k in origin.unit.kernels if k.name == function.signature.name)


def as_launch(command: Command, target: Target) -> Command | None:
    """The command as a kernel launch, if it is one, or a fill or a copy of plain elements."""
    if command.kind is CommandKind.KERNEL:
        return command
    if command.kind not in _TEXTS or command.is_fence:
        return None
    to, source = command.operands
    element = _TYPES.get(to.dtype.str[1:])
    if element is None or not all(view.aligned for view in command.views()):
        return None
    if type(source) is bytes:
        source *= to.dtype.itemsize // len(source)
    return replace(
        command,
        kind=CommandKind.KERNEL,
        payload=target.from_text(f"#define T {element}\n{_TEXTS[command.kind]}"),
        operands=(Geometry((to.nbytes // to.dtype.itemsize,)), to, source),
        accesses=(None, Access.OVERWRITE, command.accesses[1]),
    )
