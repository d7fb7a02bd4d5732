"""Programs and their kernels. A launch is checked against the kernel's real signature."""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from seamline.backends.base import Function, Module
from seamline.errors import ArgumentError
from seamline.kernels.signature import LOCAL_ALIGNMENT, Access, Parameter, ParameterKind
from seamline.location import bad_argument
from seamline.plan.commands import CommandKind, Geometry
from seamline.plan.views import DType, round_up
from seamline.runtime.arguments import Local, Narrowed
from seamline.runtime.buffer import Buffer
from seamline.runtime.geometry import Geometries
from seamline.runtime.packing import Packer, describe, suits, value_packer
from seamline.symbolic.arrays import Placeholder
from seamline.symbolic.numbers import Traced, concrete, lift

if TYPE_CHECKING:
    from seamline.runtime.device import Device


def _aligned_shift(shift: int, offset: int, alignment: int) -> int:
    if (offset + shift) % alignment:
        raise ArgumentError(
            f"the view starts at byte {offset + shift} of its allocation, and the kernel needs a "
            f"multiple of {alignment}; choose an aligned view, or copy_from into a new buffer"
        )
    return shift


class _Port:
    """One parameter of a kernel, with what was learnt from earlier launches."""

    __slots__ = ("label", "pack", "parameter", "suitable")

    def __init__(self, kernel: str, parameter: Parameter) -> None:
        self.parameter = parameter
        self.label = f"argument '{parameter.name}' of {kernel}"
        by_value = parameter.kind is ParameterKind.VALUE
        self.pack: Packer | None = value_packer(parameter.type) if by_value else None
        self.suitable: set[DType] = set()


class Kernel:
    """A compiled kernel. Call it to launch it."""

    def __init__(self, device: Device, function: Function) -> None:
        self._device = device
        self._function = function
        self._name = function.signature.name
        self._ports = [_Port(self._name, each) for each in function.signature.parameters]
        self._geometries = Geometries(function)

    @property
    def name(self) -> str:
        return self._name

    def __repr__(self) -> str:
        stars = {ParameterKind.POINTER: " *", ParameterKind.LOCAL: " local *"}
        parameters = ", ".join(
            f"{each.type.name}{stars.get(each.kind, ' ')}{each.name}"
            for each in self._function.signature.parameters
        )
        return f"{self._name}({parameters})"

    def __call__(
        self,
        *args: Any,
        global_size: Any = None,
        local_size: Any = None,
        grid: Any = None,
        block: Any = None,
        shared_bytes: Any = 0,
    ) -> None:
        """Launches exactly `global_size` work-items, or `grid` blocks of `block` threads."""
        if len(args) != len(self._ports):
            problem = f"{self!r} takes {len(self._ports)} arguments, not {len(args)}"
            raise bad_argument(self._name, problem)
        operands: list[Any] = [None]
        accesses: list[Access | None] = [None]
        for port, argument in zip(self._ports, args):  # noqa: B905
            access = None
            if port.pack is not None:
                argument = _packed(port.pack, argument, port.label)
            elif port.parameter.kind is ParameterKind.POINTER:
                access = port.parameter.access
                if type(argument) is Narrowed:
                    access, argument = argument.access, argument.buffer
                self._check_buffer(port, argument)
            elif type(argument) is Local:
                argument = concrete(argument.nbytes)
                shared_bytes = shared_bytes + round_up(argument, LOCAL_ALIGNMENT)
            else:
                problem = f"a local pointer takes sl.local(nbytes), not {describe(argument)}"
                raise bad_argument(port.label, problem)
            operands.append(argument)
            accesses.append(access)
        operands[0] = geometry = self._geometries.resolve(
            global_size, local_size, grid, block, shared_bytes
        )
        if type(geometry) is not Geometry or not geometry.empty:
            self._device._issue(
                CommandKind.KERNEL, self._name, self._function, operands, tuple(accesses)
            )

    def _check_buffer(self, port: _Port, buffer: Any) -> None:
        if type(buffer) is not Buffer:
            problem = f"a pointer takes a Buffer, not {describe(buffer)}"
            raise bad_argument(port.label, f"{problem}; device.array(host) makes one")
        if buffer._device is not self._device:
            problem = f"{buffer} is not on the kernel's device, {self._device}"
            raise bad_argument(port.label, problem)
        if buffer._dtype not in port.suitable:
            pointee = port.parameter.type
            if not suits(buffer._dtype, pointee):
                wanted = pointee.scalar or f"a structured dtype of {pointee.size} bytes"
                raise bad_argument(
                    port.label,
                    f"a {buffer._dtype} buffer does not suit '{pointee.name} *'; pass {wanted}, "
                    "or reinterpret the bytes with view(dtype)",
                )
            port.suitable.add(buffer._dtype)
        alignment = port.parameter.alignment
        if not buffer._is_aligned(alignment):
            shift = buffer._shift.nbytes if buffer._shift else 0
            lift(_aligned_shift, shift, buffer._offset, alignment, command=port.label)


def _packed(pack: Packer, value: Any, label: str) -> bytes | Traced:
    if type(value) is Placeholder:
        value = value.item()  # refuses, and says what to do instead
    if type(value) is tuple and any(type(lane) is Traced for lane in value):
        value = lift(_lanes, *value)
    packed: bytes | Traced = lift(pack, value, command=label)
    return packed


def _lanes(*values: Any) -> tuple[Any, ...]:
    return values


class _Lifetime:
    """Shared by the functions of one module, which is released when the last of them goes."""


def keep_while_used(device: Device, module: Module) -> dict[str, Function]:
    lifetime = _Lifetime()
    weakref.finalize(lifetime, device._engine.retire, module.release).atexit = False
    for function in module.functions.values():
        function.lifetime = lifetime
    return module.functions


class Program:
    """Compiled kernels. Each is an attribute, and an entry of `kernels`."""

    def __init__(self, device: Device, module: Module) -> None:
        functions = keep_while_used(device, module)
        self._kernels = {name: Kernel(device, function) for name, function in functions.items()}
        vars(self).update({**self._kernels, **vars(self)})

    @property
    def kernels(self) -> Mapping[str, Kernel]:
        return MappingProxyType(self._kernels)

    def __getattr__(self, name: str) -> Kernel:
        known = ", ".join(vars(self).get("_kernels", ())) or "none"
        raise AttributeError(f"this program has no kernel '{name}'; its kernels are: {known}")

    def __repr__(self) -> str:
        return f"<Program with kernels {', '.join(self._kernels)}>"
