"""`seamline bench`. These check what it runs and reports, never how fast."""

import importlib.util
import json
import sys
from dataclasses import replace

import numpy as np
import pytest

import seamline as sl
from seamline.cli.bench import command, measure, timing
from seamline.cli.bench.contenders.replayed import Replayed
from seamline.cli.bench.contenders.respelling import as_cuda
from seamline.cli.bench.contenders.script import script_of
from seamline.cli.bench.first_call import FirstCall
from seamline.cli.bench.measure import Comparison
from seamline.cli.bench.workloads import workloads

WORKLOADS = workloads(quick=True)
FAST = Comparison("adam", "Adam", "the peer", 6e-3, 5e-3, 1e-4, 5, 100, 1, 0.25, 3 << 20)


@pytest.fixture
def bench(seamline, dev, monkeypatch):
    monkeypatch.setattr(sl, "device", lambda: dev)
    return lambda *arguments: seamline("bench", "--quick", *arguments)


@pytest.fixture
def no_children(monkeypatch):
    monkeypatch.setattr(measure, "first_call", lambda *_, **__: FirstCall(1.0, 1))


@pytest.fixture
def reporting(seamline, monkeypatch):
    """Runs a command line for which every measurement gives this result."""

    def run(result, *arguments):
        monkeypatch.setattr(command, "compare", lambda *_, **__: result)
        return seamline("bench", "adam", *arguments)

    return run


@pytest.mark.parametrize("name", ["chain-256", "adam", "cg", "control"])
def test_every_contender_ends_with_the_same_bytes(bench, dev, no_children, name):
    status, out, err = bench(name, "--json")
    assert (status, err) == (0, "")
    (result,) = json.loads(out)["results"]
    has_peer = dev.framework is sl.Framework.OPENCL or bool(importlib.util.find_spec("cupy"))
    assert result["workload"] == name
    assert (result["ratio"] is not None) == (result["met"] is not None) == has_peer


def test_a_cold_start_runs_in_a_child_and_leaves_the_cache_alone(bench, tmp_path, monkeypatch):
    monkeypatch.setenv("SEAMLINE_CACHE_DIR", str(tmp_path))
    status, out, _ = bench("cold-start", "--json")
    (result,) = json.loads(out)["results"]
    assert status == 0
    assert result["peak_bytes"] >= 3 * 4096 * 4
    assert not list(tmp_path.iterdir())


def test_one_wrong_bit_is_a_failure(bench, no_children, monkeypatch):
    class Spoilt(Replayed):
        def __init__(self, device, workload, fuse=True):
            super().__init__(device, workload, fuse=fuse)
            self.flip = fuse

        def results(self):
            results = super().results()
            results["v"].view(np.uint32)[40] ^= self.flip
            return results

    monkeypatch.setattr(measure, "Replayed", Spoilt)
    status, out, err = bench("control")
    assert (status, out) == (1, "")
    assert "disagree about 'v'" in err


def test_an_unsolved_system_is_noticed():
    assert not WORKLOADS["cg"].verify(WORKLOADS["cg"].arrays())


@pytest.mark.parametrize("name", ["chain-256", "adam", "cg", "control"])
def test_the_kernels_for_cupy_compile(cuda, name):
    workload = WORKLOADS[name]
    script = script_of(workload, workload.arrays())
    program = cuda.compile(as_cuda(workload.source.read_text()), language="cuda")
    assert set(program.kernels) == {launch.kernel for launch in script.once + script.body}


@pytest.mark.parametrize(
    ("peer_seconds", "cells"),
    [
        (6e-3, "6.00 ms 5.00 ms 100 us 60.00x 5x met"),
        (4e-4, "400 us 5.00 ms 100 us 4.00x 5x MISSED"),
        (None, "- 5.00 ms 100 us - 5x not measured"),
    ],
)
def test_the_table_judges_each_row(reporting, peer_seconds, cells):
    status, out, _ = reporting(replace(FAST, peer_seconds=peer_seconds))
    assert status == 0
    assert f"adam {cells} 100 -> 1 0.25 s 3.0 MiB" in " ".join(out.split())


@pytest.mark.parametrize("peer_seconds", [6e-3, None])
def test_a_plot_is_written(reporting, tmp_path, peer_seconds):
    pytest.importorskip("matplotlib")
    path = tmp_path / "ratios.png"
    status, _, _ = reporting(replace(FAST, peer_seconds=peer_seconds), "--plot", path)
    assert status == 0
    assert path.read_bytes().startswith(b"\x89PNG")


def test_a_plot_without_matplotlib_names_the_extra(reporting, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    monkeypatch.delitem(sys.modules, "seamline.cli.bench.plot", raising=False)
    status, out, err = reporting(FAST, "--plot", tmp_path / "ratios.png")
    assert (status, out) == (1, "")
    assert "seamline[plot]" in err


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["sgd"], "no workload 'sgd'; choose from chain-256"),
        (["--plot", "absent/ratios.png"], "no folder absent"),
        (["cold-start", "--plot", "ratios.png"], "no ratio to plot"),
    ],
)
def test_bad_arguments_are_refused_before_measuring(seamline, arguments, complaint):
    status, out, err = seamline("bench", *arguments)
    assert (status, out) == (1, "")
    assert complaint in err


def test_contenders_take_turns_at_going_first():
    order = []
    contenders = {name: lambda name=name: order.append(name) for name in "abc"}
    assert list(timing.medians(contenders, 2, warm_up=1)) == list("abc")
    assert "".join(order) == "abc" + "bca" + "cab"
