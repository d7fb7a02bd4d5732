"""Builds programs."""

from __future__ import annotations

import functools
import re
from typing import Any

import pyopencl as cl

from seamline.backends.base import Function, Module
from seamline.backends.opencl.kernels import OpenClFunction
from seamline.errors import CompileError
from seamline.kernels.analysis import analyze
from seamline.kernels.offsets import with_offsets
from seamline.kernels.source import Source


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
        program = build_program(context, device, f"{defines}#line 1\n{source.text}", options)
    except CompileError as error:
        raise CompileError("\n".join(analysis.errors) or f"{source.name}: {error}") from None
    shifted = functools.cache(
        functools.partial(build_program, context, device, f"{defines}#line 1\n{text}", options)
    )
    built = program.get_info(cl.program_info.KERNEL_NAMES).split(";")
    functions: dict[str, Function] = {
        name: OpenClFunction(program, device, signature, shifted if name in with_offset else None)
        for name, signature in analysis.signatures.items()
        if name in built
    }
    return Module(functions, lambda: None)  # PyOpenCL releases its own objects
