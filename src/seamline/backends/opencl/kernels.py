"""Builds programs, and binds launches to `cl_kernel` objects."""

from __future__ import annotations

import functools
import re
import struct
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pyopencl as cl

from seamline.backends.base import Function, Module, Op
from seamline.backends.opencl.api import create_kernel
from seamline.errors import ArgumentError, CompileError
from seamline.kernels.analysis import analyze
from seamline.kernels.offsets import with_offsets
from seamline.kernels.signature import ParameterKind, Signature
from seamline.kernels.source import Source
from seamline.plan.commands import Geometry

_OFFSET = struct.Struct("Q").pack


class OpenClFunction(Function):
    def __init__(self, program: Any, device: Any, signature: Signature, offsets: bool) -> None:
        self.signature = signature if offsets else _for_sub_buffers(signature, device)
        self._takes_offsets = offsets
        self._program = program
        self._largest = device.max_work_item_sizes
        self._eager = self.new_kernel()  # shared, under the device's lock
        self._eager_operands: list[Any] = []
        self._eager_parts: list[Any] = []
        info = functools.partial(self._eager.get_work_group_info, device=device)
        self.max_group_size = info(cl.kernel_work_group_info.WORK_GROUP_SIZE)
        static = info(cl.kernel_work_group_info.LOCAL_MEM_SIZE)
        self.max_local_bytes = max(device.local_mem_size - static, 0)

        kinds = list(enumerate(each.kind for each in signature.parameters))
        self._pointers = [index for index, kind in kinds if kind is ParameterKind.POINTER]
        self._values = [index for index, kind in kinds if kind is ParameterKind.VALUE]
        self._locals = [index for index, kind in kinds if kind is ParameterKind.LOCAL]

    def new_kernel(self) -> Any:
        return create_kernel(self._program, self.signature.name)

    def check(self, geometry: Geometry) -> None:
        sizes = zip(geometry.local_size or (), self._largest, strict=False)
        if any(size > largest for size, largest in sizes):
            raise ArgumentError(
                f"local_size {geometry.local_size} is beyond this device's {tuple(self._largest)}"
            )

    def launch(self, queue: Any, operands: list[Any]) -> Any:
        if operands != self._eager_operands:
            self._eager_operands = []
            self._eager_parts = self.bind(self._eager, operands)
            self._eager_operands = operands
        global_size, local_size, _ = operands[0]
        return cl.enqueue_nd_range_kernel(queue, self._eager, global_size, local_size)

    def bind(self, kernel: Any, operands: list[Any]) -> list[Any]:
        """Returns the sub-buffers that it made, which must outlive the enqueueing."""
        parts = []
        # `set_arg` finds out what bytes are by trial and error, at a hundred times the cost.
        set_object, set_bytes = kernel.set_arg, kernel._set_arg_buf
        for extra, index in enumerate(self._pointers, len(operands) - 1):
            memory, offset = operands[index + 1]
            handle = memory.handle
            if self._takes_offsets:
                set_bytes(extra, _OFFSET(offset))
            elif 0 < offset < memory.nbytes:
                parts.append(handle := handle.get_sub_region(offset, memory.nbytes - offset))
            set_object(index, handle)
        for index in self._values:
            set_bytes(index, operands[index + 1])
        for index in self._locals:
            set_object(index, cl.LocalMemory(operands[index + 1]))
        return parts


def _for_sub_buffers(signature: Signature, device: Any) -> Signature:
    """A kernel that could not be given offsets gets sub-buffers, which drivers want aligned."""
    alignment = device.mem_base_addr_align // 8
    parameters = (replace(p, alignment=max(p.alignment, alignment)) for p in signature.parameters)
    return replace(signature, parameters=tuple(parameters))


def launcher(queue: Any, kernel: Any, op: Op) -> Callable[[], Any]:
    """Binds the launch to `kernel`. Returns what enqueues it."""
    parts = op.payload.bind(kernel, op.operands)
    global_size, local_size, _ = op.operands[0]
    launch = functools.partial(cl.enqueue_nd_range_kernel, queue, kernel, global_size, local_size)
    if parts:
        vars(launch)["sub_buffers"] = parts
    return launch


def _macros(device: Any) -> tuple[tuple[str, str], ...]:
    version = re.match(r"OpenCL (\d+)\.(\d)", device.version)
    settled = [("__OPENCL_VERSION__", f"{version[1]}{version[2]}0")] if version else []
    return (*settled, *((name, "1") for name in device.extensions.split()))


def build_program(context: Any, device: Any, text: str, options: list[str]) -> Any:
    program = cl._cl._Program(context, text)
    try:
        program._build(options=" ".join(options).encode(), devices=[device])
    except cl.Error as error:
        log = program.get_build_info(device, cl.program_build_info.LOG).strip()
        raise CompileError(log or str(error)) from None
    return program


def compile_module(context: Any, device: Any, source: Source) -> Module:
    analysis = analyze(source, _macros(device))
    text, with_offset = with_offsets(source, analysis)
    # Drivers split options at spaces, so macros go into the text.
    defines = "".join(f"#define {name} {value}\n" for name, value in source.defines)
    options = [*source.options, *(f"-I {folder}" for folder in source.include_dirs)]
    try:
        program = build_program(context, device, f"{defines}#line 1\n{text}", options)
    except CompileError as error:
        raise CompileError("\n".join(analysis.errors) or f"{source.name}: {error}") from None
    built = program.get_info(cl.program_info.KERNEL_NAMES).split(";")
    functions: dict[str, Function] = {
        name: OpenClFunction(program, device, signature, name in with_offset)
        for name, signature in analysis.signatures.items()
        if name in built
    }
    return Module(functions, lambda: None)  # PyOpenCL releases its own objects
