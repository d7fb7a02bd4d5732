"""`seamline explain`, and its page in a browser."""

import html
import os
import re
import shutil
import subprocess
import sys

import pytest

from seamline.cli import main

HOSTILE = '"><img src=x onerror=x()>'
SCRIPT = f"""
import gc, os, sys, weakref
import seamline as sl
import neighbour

def look(x):
    pass
look.__name__ = look.__qualname__ = {HOSTILE!r}

class Model:
    @sl.graph
    def step(self, x):
        x.fill(1)
        sl.host(look, x)

if __name__ == "__main__":
    for size in range(1, 7):
        model, x = Model(), sl.device().zeros(size, "f4")
        model.step(x), model.step(x)
    alive = weakref.ref(model)
    del model
    gc.collect()
    print(sys.argv, alive())
    os.chdir("program")
    sys.exit(3)
"""


def explain(folder, *arguments):
    return subprocess.run(
        [sys.executable, "-m", "seamline", "explain", *arguments],
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=120,
    )


@pytest.fixture(scope="module")
def explained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explain")
    (folder / "program").mkdir()
    (folder / "program/neighbour.py").touch()
    (folder / "program/run.py").write_text(SCRIPT)
    arguments = ["--html", "report.html", "program/run.py", "--html", "-h"]
    return explain(folder, *arguments), folder / "report.html"


def test_the_script_runs_as_under_python(explained):
    result, _ = explained
    assert result.returncode == 3, result.stderr
    assert result.stdout.startswith("['program/run.py', '--html', '-h'] None\n")


def test_the_report_sums_over_instances_that_are_gone(explained):
    report = explained[0].stdout
    assert "graph Model.step (run.py:11): 6 records, 12 replays" in report
    assert "the last 4 plans" in report and report.count("a seam because it runs Python") == 4


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_browser_finds_plans_and_timeline_with_labels_as_text(explained, tmp_path):
    flags = ["--headless", "--dump-dom", "--no-first-run", "--disable-gpu", "--disable-quic"]
    flags += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")  # it refuses to start as root otherwise
    command = ["chromium", *flags, f"--user-data-dir={tmp_path}", explained[1].as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert dom.count("<svg") == 4 and "<script" not in dom
    for element in (r'<div class="bar" title="[^"]*"[^>]*>([^<]*)', r"<text [^>]*>([^<]*)"):
        assert HOSTILE in map(html.unescape, re.findall(element, dom))


def test_a_failing_script_shows_only_its_own_frames(tmp_path):
    (tmp_path / "broken.py").write_text("1 / 0")
    result = explain(tmp_path, "broken.py")
    assert result.returncode == 1 and "recorded no graph" in result.stdout
    assert "ZeroDivisionError" in result.stderr and result.stderr.count("File ") == 1


def test_bad_paths_are_refused_before_anything_runs(tmp_path, capsys):
    assert main(["explain", str(tmp_path / "absent.py")]) == 1
    assert "cannot read" in capsys.readouterr().err
    assert main(["explain", "--html", str(tmp_path / "absent/report.html"), __file__]) == 1
    assert "no such folder" in capsys.readouterr().err
