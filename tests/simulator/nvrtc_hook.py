"""Watches cuda.bindings.nvrtc, to learn the source behind each image that it makes."""

import os
from types import ModuleType

from . import programs


def attach(nvrtc: ModuleType) -> None:
    """Wrap the module's functions. What they take and return stays as it was."""
    if hasattr(nvrtc.nvrtcCompileProgram, "watched_by_simulator"):
        return
    real_create, real_compile = nvrtc.nvrtcCreateProgram, nvrtc.nvrtcCompileProgram
    real_destroy = nvrtc.nvrtcDestroyProgram
    success = nvrtc.nvrtcResult.NVRTC_SUCCESS
    sources: dict[int, programs.Source] = {}

    def create_program(src, name, numHeaders, headers, includeNames):
        status, program = real_create(src, name, numHeaders, headers, includeNames)
        if status == success:
            names, texts = _texts(includeNames, numHeaders), _texts(headers, numHeaders)
            sources[int(program)] = programs.Source(
                _text(src), _text(name or b"program"), dict(zip(names, texts, strict=True))
            )
        return status, program

    def compile_program(prog, numOptions, options):
        (status,) = real_compile(prog, numOptions, options)
        if status == success and (ptx := output(prog, "PTX").rstrip(b"\0")):
            cubin = output(prog, "CUBIN")
            programs.store(sources[int(prog)], _texts(options, numOptions), ptx, cubin)
        return (status,)

    def destroy_program(prog):
        sources.pop(int(prog), None)
        return real_destroy(prog)

    def output(program, kind: str) -> bytes:
        _, size = getattr(nvrtc, f"nvrtcGet{kind}Size")(program)
        image = bytearray(size or 0)
        if image:
            getattr(nvrtc, f"nvrtcGet{kind}")(program, image)
        return bytes(image)

    compile_program.watched_by_simulator = True
    nvrtc.nvrtcCreateProgram = create_program
    nvrtc.nvrtcCompileProgram = compile_program
    nvrtc.nvrtcDestroyProgram = destroy_program


def _text(string: bytes) -> str:
    return os.fsdecode(bytes(string).partition(b"\0")[0])


def _texts(strings: list[bytes] | None, count: int) -> list[str]:
    return [_text(string) for string in (strings or [])[:count]]
