"""Runs a random program on a device and on NumPy, and compares every byte."""

import functools
from pathlib import Path

import numpy as np
import simulator
from stress import on_numpy, trials
from stress.author import HELD, LENGTH, POOL, SEPARATE, random_program

import seamline as sl


def stir(target, source, k):
    target[:] = target * 5 + source[::-1] + k


def _copy_with_pyopencl(queue, target, source):
    import pyopencl

    offsets = {"dst_offset": target.offset, "src_offset": source.offset}
    pyopencl.enqueue_copy(
        queue, target.base_data, source.base_data, byte_count=source.nbytes, **offsets
    )


def _copy_with_cuda(stream, target, source):
    from cuda.bindings import driver

    to, from_ = target.__cuda_array_interface__, source.__cuda_array_interface__
    nbytes = 4 * to["shape"][0]
    (status,) = driver.cuMemcpyDtoDAsync(to["data"][0], from_["data"][0], nbytes, stream.ptr)
    assert not status, status


@functools.cache
def _names_on(dev):
    here = Path(__file__).parent
    is_cuda = dev.framework is sl.Framework.CUDA
    return {
        "sl": sl,
        "dev": dev,
        "lib": dev.compile(here / "tempting.cl"),
        "rival": dev.compile(here / "rival.cl"),
        "foreign_copy": _copy_with_cuda if is_cuda else _copy_with_pyopencl,
    }


class _World:
    """A program's memory and its function, on a device or on NumPy."""

    def __init__(self, program, names):
        dev, random = names["dev"], np.random.default_rng(0)
        sizes = [POOL, *[LENGTH] * len(SEPARATE)]
        self.words = [dev.array(random.integers(2**32, size=n, dtype="u4")) for n in sizes]
        self.floats = [dev.array(1 + random.random(LENGTH, "f4")) for _ in "xy"]
        self.host = (dev.pinned if program.pinned else np.empty)(2 * LENGTH, "u4")
        self.host[:] = random.integers(2**32, size=self.host.size)
        names = names | {"held": self._at(HELD), "stir": stir}
        exec(program.text, names)
        self.function = names["program"]

    def _at(self, place):
        return self.words[place.allocation][place.start : place.start + LENGTH]

    def arguments(self, call):
        floats = self.floats[:: -1 if call.swaps_floats else 1]
        arrays = [self.host[start : start + LENGTH] for start in call.host_starts]
        return [*map(self._at, call.words), *floats, *arrays, call.k]

    def outcome(self, returned):
        """Buffers are read first, while submissions may still be in flight."""
        for number, buffer in enumerate([*self.words, *self.floats]):
            yield f"allocation {number}", buffer.read().tobytes()
        for call, results in enumerate(returned):
            for number, result in enumerate(
                results.wait() if type(results) is sl.Work else results
            ):
                array = result if type(result) is np.ndarray else result.read()
                yield f"result {number} of call {call}", array.tobytes()
        yield "the host array", self.host.tobytes()


def check(dev, program):
    """Returns the features that the program had, and the optimisations that its last plan got."""
    model, world = _World(program, on_numpy.NAMES), _World(program, _names_on(dev))
    expected = dict(model.outcome([model.function(*model.arguments(c)) for c in program.calls]))

    graph = sl.graph(world.function, **program.options)
    ways = {"call": graph, "submit": graph.submit, "eager": world.function}
    with trials.won_by(program.trial):
        returned = [ways[call.way](*world.arguments(call)) for call in program.calls]
    found = dict(world.outcome(returned))
    differing = [place for place in expected if found[place] != expected[place]]
    assert not differing, f"NumPy disagrees about {', '.join(differing)}"

    last = [call for call in program.calls if call.way != "eager"][-1]
    return program.features | trials.passes_in(graph.plan(*world.arguments(last)))


def check_seed(dev, seed, fuse=None):
    if simulator.is_installed():
        simulator.reseed(seed)
    program = random_program(seed, fuse)
    try:
        return check(dev, program)
    except Exception as error:
        error.add_note(f"in the program of seed {seed}:\n{program}")
        raise
