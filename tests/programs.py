"""Random programs over overlapping views, which run on a device and on NumPy alike."""

import functools
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

import seamline as sl

LENGTH = 12  # of each array that a program is given
BUFFERS, HOSTS = 5, 2  # three arguments, one held buffer and one temporary


class Part(NamedTuple):
    array: int
    start: int
    length: int

    def of(self, arrays):
        return arrays[self.array][self.start : self.start + self.length]


def parts(count, length):
    return st.builds(
        Part, st.integers(0, count - 1), st.integers(0, LENGTH - length), st.just(length)
    )


PLAIN = ["fill", "copy", "write", "read", "mix_in", "mix_reversed"]


@st.composite
def commands(draw, names, depth):
    length = draw(st.sampled_from([1, 4, 4, 7, LENGTH]))
    name = draw(st.sampled_from([n for n in names if depth or n not in ("loop", "branch")]))
    first, variant = draw(parts(BUFFERS, length)), draw(st.booleans())
    if name in ("loop", "branch"):
        body = st.lists(commands(names, depth - 1), max_size=4)
        return name, first, draw(st.lists(body, min_size=1, max_size=3)), variant
    return (
        name,
        first,
        draw(parts(HOSTS if name in ("write", "read") else BUFFERS, length)),
        variant,
    )


def programs(names=PLAIN):
    return st.lists(commands(names, depth=2), min_size=1, max_size=25)


def programs_with_seams():
    return programs([*PLAIN, "mix_in", "host", "barrier", "loop", "branch"])


def stir(target, source, k):
    target[:] = target * 5 + source[::-1] + k


class OnDevice:
    def __init__(self, dev, lib):
        self.dev, self.lib = dev, lib

    def run(self, program, buffers, hosts, k):
        for name, first, second, variant in program:
            getattr(self, name)(first.of(buffers), second, buffers, hosts, k, variant)

    def fill(self, target, other, buffers, hosts, k, variant):
        target.fill(k + 1 if variant else other.start)

    def copy(self, target, other, buffers, hosts, k, variant):
        target.copy_from(other.of(buffers))

    def write(self, target, other, buffers, hosts, k, variant):
        target.write(other.of(hosts)[:: -1 if variant else 1])

    def read(self, source, other, buffers, hosts, k, variant):
        source.read(out=other.of(hosts)[:: -1 if variant else 1])

    def mix_in(self, target, other, buffers, hosts, k, variant):
        self._launch(self.lib.mix_in, target, other.of(buffers), k, variant)

    def mix_reversed(self, target, other, buffers, hosts, k, variant):
        self._launch(self.lib.mix_reversed, target, other.of(buffers), k, variant)

    def host(self, target, other, buffers, hosts, k, variant):
        source = other.of(buffers)
        sl.host(stir, target, sl.readonly(source) if variant else source, k)

    def barrier(self, *_):
        sl.barrier()

    def _decision(self, source, flag=None):
        flag = self.dev.empty(1, "i4") if flag is None else flag
        self.lib.remainder_of(flag, source, 4, global_size=1)
        return flag

    def loop(self, source, bodies, buffers, hosts, k, variant):
        flag = self._decision(source)

        def body():
            self.run(bodies[0], buffers, hosts, k)
            self._decision(source, flag)
            self.run(bodies[-1] if variant else [], buffers, hosts, k)

        sl.while_loop(flag, body, max_iterations=k % 7)

    def branch(self, source, bodies, buffers, hosts, k, variant):
        branches = [functools.partial(self.run, body, buffers, hosts, k) for body in bodies]
        if variant:
            sl.cond(self._decision(source), *branches[:2])
        else:
            sl.switch(self._decision(source), branches)

    def _launch(self, kernel, target, source, k, narrow):
        # A kernel whose arguments overlap would race with itself.
        if abs(target._offset - source._offset) < target.nbytes:
            source, original = self.dev.empty(source.shape, "u4"), source
            source.copy_from(original)
        kernel(target, sl.readonly(source) if narrow else source, k, global_size=target.size)


class OnNumPy(OnDevice):
    def host(self, target, other, buffers, hosts, k, variant):
        stir(target, other.of(buffers), k)

    def barrier(self, *_):
        pass

    def loop(self, source, bodies, buffers, hosts, k, variant):
        flag = source[0] % 4
        for _ in range(k % 7):
            if flag:
                self.run(bodies[0], buffers, hosts, k)
                flag = source[0] % 4
                self.run(bodies[-1] if variant else [], buffers, hosts, k)

    def branch(self, source, bodies, buffers, hosts, k, variant):
        index = int(source[0] % 4 == 0 if variant else source[0] % 4)
        if index < len(bodies):
            self.run(bodies[index], buffers, hosts, k)

    def copy(self, target, other, buffers, hosts, k, variant):
        target[:] = other.of(buffers).copy()

    def write(self, target, other, buffers, hosts, k, variant):
        target[:] = other.of(hosts)[:: -1 if variant else 1]

    def read(self, source, other, buffers, hosts, k, variant):
        other.of(hosts)[:: -1 if variant else 1] = source

    def mix_in(self, target, other, buffers, hosts, k, variant):
        target[:] = target * 31 + other.of(buffers) + k

    def mix_reversed(self, target, other, buffers, hosts, k, variant):
        target[:] = target * 17 + other.of(buffers)[::-1] + k


calls = st.tuples(
    st.lists(st.sampled_from([0, 3, 12, 24, 36, 40, 52]), min_size=3, max_size=3),
    st.lists(st.sampled_from([0, 5, 12]), min_size=HOSTS, max_size=HOSTS),
    st.integers(0, 1000),
    st.sampled_from(["call", "submit", "eager"]),
)


def check(dev, lib, program, schedule, **options):
    """Runs the program once for each entry of the schedule, and compares all bytes with NumPy."""
    expected, expected_host = np.arange(64, dtype="u4") * 7919, np.arange(24, dtype="u4") + 10**6
    memory, host = dev.array(expected), expected_host.copy()
    held, on_device = memory[36:48], OnDevice(dev, lib)

    def function(buffers, hosts, k):
        temporary = dev.zeros(LENGTH, "u4")
        on_device.run(program, [*buffers, held, temporary], hosts, k)
        return temporary[:2].read()

    def cut(array, starts):
        return [array[start : start + LENGTH] for start in starts]

    graph = sl.graph(**options)(function)
    ways = {"call": graph, "submit": graph.submit, "eager": function}
    results, expected_results = [], []
    for starts, host_starts, k, way in schedule:
        results.append(ways[way](cut(memory, starts), cut(host, host_starts), k))
        arrays = [*cut(expected, starts), expected[36:48], np.zeros(LENGTH, "u4")]
        OnNumPy(None, None).run(program, arrays, cut(expected_host, host_starts), k)
        expected_results.append(arrays[-1][:2].tolist())
    assert memory.read().tolist() == expected.tolist()
    assert [
        (r.wait() if isinstance(r, sl.Work) else r).tolist() for r in results
    ] == expected_results
    assert host.tolist() == expected_host.tolist()
