"""The manual's samples run, and its generated parts are current."""

import logging
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from support import first_usable

import seamline as sl

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

OPENING = """
from pathlib import Path
import numpy as np
import seamline as sl
dev = sl.device()
"""

# For each page, what its samples take for granted, and then what they must have achieved.
SURROUNDINGS = {
    "collectives.md": (
        """
from unittest.mock import Mock
gradient, lib = dev.full(4, 2, "f4"), Mock()
""",
        "assert gradient.read().tolist() == [2] * 4; group.close()",
    ),
    "cuda-kernels.md": ('x = dev.full(64, 4, "f4")', "assert x.read()[63] == 2"),
    "graphs.md": (
        """
lib = dev.compile('''
kernel void advance(global float *u, float by) { u[get_global_id(0)] += by; }
kernel void smooth(global float *u) { u[get_global_id(0)] /= 2; }''')
""",
        """
u = dev.zeros(1, "f4")
step(u, 16.0, 1), step(u, 36.0, 1)
assert (u.read()[0], step.stats.records) == (2, 1)
""",
    ),
    "interoperation.md": (
        """
import pyopencl.array
queue = dev.zeros(1, "f4").native().queue
x, y = (pyopencl.array.to_device(queue, np.ones(4, "f4")) for _ in "xy")
source = '''kernel void axpy(global float *y, global float *x, float a) {
    y[get_global_id(0)] += a * x[get_global_id(0)];
}'''
""",
        "assert y.get().tolist() == [1.5] * 4",
    ),
    "kernels.md": (
        """
Path("common").mkdir()
Path("blur.cl").write_text('''kernel void blur(global float *out, global float *image, float w) {
    out[get_global_id(0)] = RADIUS * w * image[get_global_id(0)];
}''')
out, image = dev.zeros(4, "f4"), dev.full(4, 2, "f4")
""",
        "assert out.read().tolist() == [3] * 4",
    ),
    "seams.md": (
        """
target, source = dev.zeros(1, "f4"), dev.full(1, 7, "f4")
flag, index = dev.full(1, 1, "i4"), dev.zeros(1, "i4")
body, then, branches = lambda: flag.fill(0), lambda: target.fill(0), [lambda: source.fill(1)]
""",
        "assert (target.read()[0], source.read()[0], flag.read()[0]) == (7, 1, 0)",
    ),
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture
def run_samples(tmp_path, monkeypatch, caplog):
    """Runs a page's samples as one program, and gives its variables."""

    def run(page, framework="opencl", name="samples.py"):
        first_usable(framework)
        monkeypatch.setenv("SEAMLINE_FRAMEWORK", framework)
        monkeypatch.chdir(tmp_path)
        caplog.set_level(logging.WARNING, "seamline")  # and puts it back, whatever a sample sets
        parts = blocks(page, "python")
        if surroundings := SURROUNDINGS.get(page.name):
            parts = [OPENING, surroundings[0], *parts, surroundings[1]]
        Path(name).write_text("\n\n".join(parts))
        return runpy.run_path(name)

    return run


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_the_samples_run(page, run_samples, capsys):
    assert run_samples(page, "cuda" if page.name.startswith("cuda") else "opencl")
    if page.name == "README.md":  # as its comments say
        assert capsys.readouterr().out.splitlines()[:2] == ["1.0", "3.0"]


def test_the_tutorial_and_the_readme_show_the_real_plan(run_samples, capsys):
    page = ROOT / "docs/first-graph.md"
    rod = run_samples(page, name="rod.py")
    (shown,) = blocks(page, "text")
    segments = re.compile(r"  capture-region.*  planning", re.DOTALL)
    assert segments.search(shown)[0] == segments.search(capsys.readouterr().out)[0]
    picture = rod["step"].plan(rod["u"], 0.1)._repr_svg_()
    places = re.compile(r"rod\.py:\d+")
    assert places.findall(picture) == places.findall((ROOT / "docs/plan.svg").read_text())


def test_the_reference_is_current():
    script = ROOT / "scripts/reference.py"
    fresh = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    advice = "run: .venv/bin/python scripts/reference.py > docs/reference.md"
    assert (ROOT / "docs/reference.md").read_text() == fresh.stdout, advice
    assert [name for name in sl.__all__ if f"`sl.{name}" not in fresh.stdout] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)[^)\s]*\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
