"""Runs random kernels as written, through plain PyOpenCL, and in each form that Seamline makes."""

import numpy as np
from kernels.targets import OpenCL, plain_queue
from stress import trials
from stress.kernel_author import ITEMS, KERNELS, LENGTH, random_source

import seamline as sl
from seamline.kernels.analysis import analyze
from seamline.kernels.opencl_printer import to_opencl
from seamline.kernels.source import Source

SHIFT = 3  # elements, by which views miss the start of their allocation


def _launches(kernels, k):
    """Each kernel runs once on a buffer of its own, and once in a chain over two more."""
    for number, kernel in enumerate(kernels):
        n = (ITEMS, ITEMS - 3, ITEMS + 5)[number % 3]
        yield kernel, number, KERNELS, k, n
        yield kernel, KERNELS + 1 + number % 2, KERNELS + 2 - number % 2, k, n


def _plainly(text, kernels, data, k):
    program, data = OpenCL(text), data.copy()
    for (name, group), y, x, *numbers in _launches(kernels, k):
        k, n = np.uint32(numbers[0]), np.int32(numbers[1])
        program.run(name, data[y], data[x], k, n, size=ITEMS, group=group)
    return data


def _with_seamline(dev, step, data, k, shift):
    buffers = [dev.array(np.pad(row, (shift, 0)))[shift:] for row in data]
    step(buffers, k)
    return np.array([buffer.read() for buffer in buffers]), buffers


def check(dev, text, kernels, seed):
    random = np.random.default_rng(seed)
    data, k = random.integers(2**32, size=(KERNELS + 3, LENGTH), dtype="u4"), seed % 1000
    expected = _plainly(text, kernels, data, k)
    lib, found, features = dev.compile(text), {}, set()

    def step(buffers, k):
        for (name, group), y, x, *numbers in _launches(kernels, k):
            lib.kernels[name](buffers[y], buffers[x], *numbers, global_size=ITEMS, local_size=group)

    if dev.framework is sl.Framework.OPENCL:
        found["printed"] = _plainly(to_opencl(analyze(Source(text)).unit), kernels, data, k)
    found["on views"], _ = _with_seamline(dev, step, data, k, SHIFT)
    for form, winner in (("fused", None), ("in one group", "one-group")):
        graph = sl.graph(step)
        with trials.won_by(winner):
            found[form], buffers = _with_seamline(dev, graph, data, k, SHIFT * (seed % 2))
        features |= trials.passes_in(graph.plan(buffers, k))

    names = [*(kernel.name for kernel in kernels), "the input", "the chain", "the chain"]
    differing = [
        f"{names[row]} {form}"
        for form, results in found.items()
        for row in np.flatnonzero((results != expected).any(axis=1))
    ]
    assert not differing, f"other results than as written: {', '.join(dict.fromkeys(differing))}"
    return features


def check_seed(dev, seed):
    # PoCL gets barriers within branches wrong, so it cannot be the judge of them.
    is_pocl = plain_queue().device.platform.name == "Portable Computing Language"
    text, kernels = random_source(seed, barriers_in_branches=not is_pocl)
    try:
        return check(dev, text, kernels, seed)
    except Exception as error:
        error.add_note(f"in the source of seed {seed}:\n{text}")
        raise
