"""The self-checking programs must pass as written, printed anew as OpenCL C, and as CUDA."""

from pathlib import Path

import numpy as np
import pytest
from kernels.targets import Cuda, OpenCL

from seamline.kernels.analysis import analyze
from seamline.kernels.opencl_printer import to_opencl
from seamline.kernels.source import Source

PROGRAMS = Path(__file__).parent / "programs"

TARGETS = {
    # A driver gets the text with its include in place, since not all take a path with spaces.
    "written": lambda source: OpenCL(
        source.text.replace('#include "check.h"', (PROGRAMS / "check.h").read_text() + "#line 2")
    ),
    "reprinted": lambda source: OpenCL(to_opencl(analyze(source).unit)),
    "cuda": Cuda,
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("path", sorted(PROGRAMS.glob("*.cl")), ids=lambda path: path.stem)
def test_program_passes_its_own_checks(path, target):
    source = Source(path.read_text("utf-8"), str(path), include_dirs=(str(PROGRAMS),))
    analysis = analyze(source)
    assert analysis.unit, analysis.errors or analysis.unsupported

    program, failed = TARGETS[target](source), set()
    for kernel in analysis.signatures:
        report = np.zeros(128, np.int32)
        program.run(kernel, report, size=8, group=8)
        assert report[0] > 0, f"{kernel} checked nothing"
        failed |= set(report[2 : 2 + min(report[1], 64)].tolist())
    lines = source.text.splitlines()
    assert [f"{line}: {lines[line - 1].strip()}" for line in sorted(failed)] == []
