"""The self-checking programs must pass as written, printed anew as OpenCL C, and as CUDA."""

from pathlib import Path

import numpy as np
import pytest
from kernels.targets import OpenCL

from seamline.kernels.analysis import analyze
from seamline.kernels.opencl_printer import to_opencl
from seamline.kernels.source import Source

PROGRAMS = Path(__file__).parent / "programs"

each_program = pytest.mark.parametrize("path", sorted(PROGRAMS.glob("*.cl")), ids=lambda p: p.stem)


def check_reports(path, reports):
    failed = set()
    for kernel, report in reports.items():
        assert report[0] > 0, f"{kernel} checked nothing"
        failed |= set(report[2 : 2 + min(report[1], 64)].tolist())
    lines = path.read_text("utf-8").splitlines()
    assert reports and [f"{line}: {lines[line - 1].strip()}" for line in sorted(failed)] == []


@each_program
@pytest.mark.parametrize("form", ["written", "reprinted"])
def test_on_opencl(path, form):
    source = Source(path.read_text("utf-8"), str(path), include_dirs=(str(PROGRAMS),))
    analysis = analyze(source)
    assert analysis.unit, analysis.errors or analysis.unsupported
    # A driver gets the text with its include in place, since not all take a path with spaces.
    header = (PROGRAMS / "check.h").read_text() + "#line 2"
    written = source.text.replace('#include "check.h"', header)
    program = OpenCL(written if form == "written" else to_opencl(analysis.unit))

    reports = {kernel: np.zeros(128, np.int32) for kernel in analysis.signatures}
    for kernel, report in reports.items():
        program.run(kernel, report, size=8, group=8)
    check_reports(path, reports)


@each_program
def test_on_cuda(cuda, path):
    reports = {}
    for name, kernel in cuda.compile(path).kernels.items():
        report = cuda.zeros(128, np.int32)
        kernel(report, global_size=8, local_size=8)
        reports[name] = report.read()
    check_reports(path, reports)
