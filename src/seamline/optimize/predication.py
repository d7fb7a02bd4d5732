"""Lets the host queue passes of a loop ahead, on devices that cannot loop by themselves.

Each pass starts by copying the flag to a *latch*, and each of its kernels returns at once if the
latch is zero. So a pass that the eager loop would not have run does nothing, and one that clears
the flag halfway still runs to its end. The host reads the flag only now and then.
"""

from __future__ import annotations

import weakref
from dataclasses import dataclass, replace

from seamline.backends.base import Function
from seamline.kernels import datatypes as dt
from seamline.kernels import syntax as s
from seamline.kernels.signature import Access, Parameter, ParameterKind, ValueType
from seamline.optimize.launches import as_launch, tree_of
from seamline.optimize.target import Target
from seamline.plan.commands import TRANSFER, Command, CommandKind
from seamline.plan.schedule import Region, Schedule
from seamline.plan.views import View

_LONGEST_BODY = 24  # past this, one idle pass costs more than several round trips
_STRIDE_COMMANDS = 32

_LATCH = Parameter("latch", ParameterKind.POINTER, ValueType("int", 4, 4, "int32"), Access.READ, 4)
_predicated: weakref.WeakKeyDictionary[Function, Function] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class Predicated:
    """The payload of such a loop. Its bodies are one pass, and `stride` passes."""

    stride: int
    commands: int  # in one pass


def _with_latch(function: Function, target: Target) -> Function | None:
    tree = tree_of(function)
    if isinstance(tree, str) or function.origin is None:
        return None
    if function not in _predicated:
        unit, kernel = tree
        latch = s.Variable("latch", dt.Pointer(dt.INT, dt.Space.GLOBAL, const=True))
        idle = s.Unary(dt.INT, "!", s.Dereference(dt.INT, s.Name(latch)))
        body = replace(
            kernel.body, statements=(s.If(idle, s.Block((s.Return(),))), *kernel.body.statements)
        )
        helpers = (
            replace(each, is_kernel=False, required_local_size=None)
            for each in unit.reached_from(kernel)[1:]
        )
        guarded = replace(kernel, parameters=(*kernel.parameters, latch), body=body)
        signature = replace(function.signature, parameters=(*function.signature.parameters, _LATCH))
        unit = replace(unit, functions=(*helpers, guarded))
        _predicated[function] = target.from_unit(unit, signature, function.origin.source)
    return _predicated[function]


def predicate(loop: Command, target: Target) -> Command:
    """The loop with predicated bodies, or as it is if its body holds more than launches."""
    match loop.bodies[0].steps:
        case [Region(commands)] if len(commands) <= _LONGEST_BODY:
            pass
        case _:
            return loop
    flag, _, counter = loop.operands
    latch = View.at(counter.slot, 0, flag)
    guarded = [
        Command(CommandKind.COPY, "latch", loop.location, (latch, flag), TRANSFER, 4, loop.origins)
    ]
    for command in commands:
        launch = as_launch(command, target)
        if launch is None or (function := _with_latch(launch.payload, target)) is None:
            return loop
        operands, accesses = (*launch.operands, latch), (*launch.accesses, Access.READ)
        guarded.append(replace(launch, payload=function, operands=operands, accesses=accesses))
    stride = -(-_STRIDE_COMMANDS // len(guarded))
    bodies = (Schedule.of(guarded), Schedule.of(guarded * stride))
    return replace(loop, bodies=bodies, payload=Predicated(stride, len(guarded)))
