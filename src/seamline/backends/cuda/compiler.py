"""NVRTC, which needs no GPU."""

from __future__ import annotations

from collections.abc import Sequence

from cuda.bindings import nvrtc

from seamline.errors import CompileError, NoDeviceError


def version() -> tuple[int, int]:
    try:
        _, major, minor = nvrtc.nvrtcVersion()
    except RuntimeError:
        raise NoDeviceError(
            "NVRTC was not found; install it: pip install 'seamline[cuda]'"
        ) from None
    return major, minor


def to_cubin(text: str, name: str, architecture: str, options: Sequence[str]) -> bytes:
    """A CUBIN loads on every driver of its major release; PTX would need a new enough one."""
    status, program = nvrtc.nvrtcCreateProgram(text.encode(), name.encode(), 0, [], [])
    if status:
        raise CompileError(f"{name}: {status.name}")
    try:
        flags = [flag.encode() for flag in (f"--gpu-architecture={architecture}", *options)]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
        if status:
            log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
            nvrtc.nvrtcGetProgramLog(program, log)
            raise CompileError(log.rstrip(b"\0").decode(errors="replace").strip() or status.name)
        cubin = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
        nvrtc.nvrtcGetCUBIN(program, cubin)
        return bytes(cubin)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
