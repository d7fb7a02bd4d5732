"""The examples and the demo's solver, at sizes that Oclgrind's interpreter can bear."""

import importlib.util
import sys
from pathlib import Path
from unittest import mock

import numpy as np
from stress import trials

from seamline.cli.demo.solver import ConjugateGradient
from seamline.cli.demo.sparse import poisson

PLANTED_RACE = "planted-race"  # the detector must report this one


def _load(name, *arguments):
    path = str(Path(__file__).parents[2] / "examples" / f"{name}.py")
    spec = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(spec)
    with mock.patch.object(sys, "argv", [path, *arguments]):
        spec.loader.exec_module(module)
    return module


def _scan_on_the_host(queue, sums, terms):
    sums.set(terms.get(queue).cumsum(dtype=sums.dtype), queue)


def _frames(dev):
    frames = _load("frames")
    frames.scan_with_pyopencl = _scan_on_the_host  # Oclgrind reports PyOpenCL's own scan_lev1
    list(frames.pipeline(frames.enhancer(dev), frames.camera(5, height=12, width=16)))


def _gpt2(dev):
    gpt2 = _load("gpt2")
    config = gpt2.Config(n_layer=2, n_head=2, n_embd=16, n_positions=8, vocab_size=20)
    gpt2.race(gpt2.Decoder(dev, config, gpt2.random_weights(config)), [3, 1], 3)


def _solver(dev):
    matrix = poisson(12).normalised()
    solver, b = ConjugateGradient(dev, matrix), matrix @ np.ones(matrix.rows)
    eager, replayed = (solver.solve(b, 1e-8, 4, replay=replay) for replay in (False, True))
    assert eager.x.tobytes() == replayed.x.tobytes()


def _planted_race(dev):
    lib = dev.compile(
        "kernel void shift(global int *x) { x[get_global_id(0) + 1] = x[get_global_id(0)]; }"
    )
    x = dev.array(np.arange(9, dtype="i4"))
    lib.shift(x, global_size=8)
    dev.synchronize()


EXAMPLES = {
    "frames": _frames,
    "gpt2": _gpt2,
    "heat": lambda dev: _load("heat", "--size=12", "--steps=6"),
    "data-parallel": lambda dev: _load("data_parallel", "--steps=2"),
    "solver": _solver,
    PLANTED_RACE: _planted_race,
}


def run(dev, name):
    for winner in (None, "one-group"):
        with trials.won_by(winner):
            EXAMPLES[name](dev)
    return []
