"""Random programs that tempt a wrong fusion must leave the same bytes fused as eagerly.

A program is Python text, so that a failure shows one that can be run and cut down. Every fused
kernel costs a compile, so they are few and long. FUSION_PROGRAMS=200 runs more of them.
"""

import os
import random
import textwrap
from pathlib import Path

import numpy as np
import pytest

import seamline as sl

PROGRAMS = int(os.environ.get("FUSION_PROGRAMS", "2"))
STRETCHES = 6  # in a program: runs of commands that have one size
LENGTH = 320  # of each buffer: the largest launch, and room to shift it
SIZES = (64, 288)  # the second is too large for a uchar
GRID = (16, 12)

POINTWISE = ["lib.blend", "lib.by_helpers", "lib.assign", "lib.assign_if_odd", "rival.blend"]
GUARDED = ["lib.below", "lib.leave_early", "lib.leave_from_loop"]
REACHING = [
    *("lib.from_neighbour", "lib.to_neighbour", "lib.from_first", "lib.reassigned_index"),
    *("lib.escaped_index", "lib.shadowed_index", "lib.moved_pointer", "lib.narrow_index"),
    *("lib.strided_loop", "lib.histogram", "lib.bytes_inside", "lib.cast_const_away"),
    "rival.by_helpers",
]


def as_function(lines):
    return "def program(a, b, c, d, e, x, y, k):\n" + textwrap.indent("\n".join(lines), "    ")


class Author:
    """Writes a program over the uint32 buffers a to e, and the float32 buffers x and y.

    No launch races with itself. A caller may let `e` overlap `a`, so it appears only alone.
    """

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.choice = self.random.choice
        self.temporaries = []

    def program(self):
        lines = [line for _ in range(STRETCHES) for line in self.stretch()]
        lines.append(f"return [{', '.join(self.temporaries[:1])}]")
        return as_function(lines)

    def stretch(self):
        self.size = self.choice(SIZES)
        opening = self.new_temporary() if self.random.random() < 0.5 else []
        # Few buffers at a time make neighbouring commands depend on each other.
        self.buffers = [*self.random.sample("abcd", 2), *self.temporaries[-1:]]
        traps = [self.reaching] * 4 + [self.in_groups, self.shifted, self.punned, self.other_size]
        plain = [self.pointwise, self.guarded, self.floats, self.fill, self.copy, self.alone]
        kinds = self.choice([plain, plain * 2 + traps, plain + traps, [self.grid] * 9 + plain])
        lines = [line for _ in range(self.random.randint(5, 10)) for line in self.choice(kinds)()]
        return opening + (self.loop(lines) if self.random.random() < 0.25 else lines)

    def new_temporary(self):
        name = f"t{len(self.temporaries)}"
        self.temporaries.append(name)
        first = self.choice([f"fill({self.number()})", f"copy_from({self.choice('abcd')})"])
        return [f"{name} = dev.empty({LENGTH}, 'u4')", f"{name}.{first}"]

    def loop(self, lines):
        body = [*lines, "lib.count_down(flag, global_size=1)"]
        return [
            "flag = dev.full(1, k % 3, 'i4')",
            "def body():",
            *(f"    {line}" for line in body),
            "sl.while_loop(flag, body)",
        ]

    def number(self):
        return self.choice(["k", "k", "k * 3 + 1", "7", "1000"])

    def pair(self):
        return self.random.sample(self.buffers, 2)

    def launch(self, kernel, *arguments, **geometry):
        geometry = {"global_size": self.size} | geometry
        keywords = [f"{name}={value}" for name, value in geometry.items()]
        return [f"{kernel}({', '.join(map(str, [*arguments, *keywords]))})"]

    def pointwise(self):
        target, source = self.choice(self.buffers), self.choice(self.buffers)
        return self.launch(self.choice(POINTWISE), target, source, self.number())

    def alone(self):
        return self.launch("lib.bump", self.choice(["a", "e", *self.buffers]), self.number())

    def guarded(self):
        n = self.choice([self.size, self.size - 3, self.size // 2, 0, f"k % {self.size}"])
        return self.launch(self.choice(GUARDED), *self.pair(), self.number(), n)

    def other_size(self):
        size = self.choice([*SIZES, 1, f"{SIZES[0]} * (k % 2)"])
        return self.launch("lib.blend", *self.pair(), self.number(), global_size=size)

    def reaching(self):
        return self.launch(self.choice(REACHING), *self.pair(), self.number())

    def shifted(self):
        views = [f"{name}[{self.choice([0, 1, 4, 32])}:]" for name in self.pair()]
        if self.size == SIZES[0] and self.random.random() < 0.3:
            name = self.choice(self.buffers)
            views = self.random.sample([f"{name}[:{self.size}]", f"{name}[{self.size}:]"], 2)
        return self.launch("lib.blend", *views, self.number())

    def in_groups(self):
        kernel = self.choice(["lib.group_ids", "lib.group_reverse", "lib.group_sum"])
        tile = ["sl.local(128)"] if kernel == "lib.group_sum" else []
        arguments = [*self.pair(), self.number(), *tile]
        return self.launch(kernel, *arguments, local_size=self.choice([16, 32]))

    def grid(self):
        kernel = self.choice(["lib.rows"] * 4 + ["lib.columns", "lib.transpose", "lib.overhang"])
        width, height = self.choice([(13, 11), (13, 11), (13, 11), (11, 12), GRID])
        return self.launch(kernel, *self.pair(), self.number(), width, height, global_size=GRID)

    def floats(self):
        target, source = self.choice("xy"), self.choice("xy")
        return [
            *self.launch("lib.multiply", target, source),
            *self.launch("lib.add_and_wrap", target, self.choice(["-1.3", "k / -777"])),
        ]

    def punned(self):
        words, bits = self.choice(self.buffers), f"{self.choice('xy')}.view('u4')"
        as_bytes = [f"{name}.view('u1')" for name in self.pair()]
        pun = self.choice(
            [
                self.launch("lib.blend", words, bits, self.number()),
                self.launch("lib.as_unit_float", bits, words),
                self.launch("lib.bytes", *as_bytes, self.number()),
            ]
        )
        return [*self.floats(), *pun, *self.floats()]

    def part(self, name, length):
        start = self.choice([0, 0, 0, 1, 4])
        return f"{name}[{start}:{start + length}]"

    def fill(self):
        target, source = self.pair()
        filled = self.part(source, self.choice([self.size, self.size, 5, self.size + 3]))
        # A fill wipes out the evidence of earlier mistakes, so another buffer takes it up first.
        return [*self.launch("lib.blend", target, source, 0), f"{filled}.fill({self.number()})"]

    def copy(self):
        length = self.choice([self.size, self.size, self.size - 1])
        target, source = (self.part(self.choice(self.buffers), length) for _ in range(2))
        return [f"{target}.copy_from({source})"]


@pytest.fixture(scope="session")
def define(dev):
    """Turns a program's text into its function."""
    here = Path(__file__).parent
    lib, rival = dev.compile(here / "tempting.cl"), dev.compile(here / "rival.cl")

    def function_of(text):
        names = {"sl": sl, "dev": dev, "lib": lib, "rival": rival}
        exec(text, names)
        return names["program"]

    return function_of


def fresh_buffers(dev):
    generator = np.random.default_rng(0)
    words = [dev.array(generator.integers(2**32, size=LENGTH, dtype="u4")) for _ in "abcde"]
    return [*words, *(dev.array(1 + generator.random(LENGTH, "f4")) for _ in "xy")]


def outcomes(dev, function, overlap):
    """Every buffer's bytes after each of several calls, with other numbers and other buffers."""
    a, b, c, d, e, x, y = buffers = fresh_buffers(dev)
    calls = [(a, b, c, d, e, x, y, 5), (a, b, c, d, e, x, y, 1234), (b, c, d, e, a, y, x, 99)]
    if overlap:
        whole = dev.array(np.arange(2 * LENGTH, dtype="u4"))
        buffers.append(whole)
        calls.append((whole[:LENGTH], b, c, d, whole[32 : LENGTH + 32], x, y, 5))
    for number, arguments in enumerate(calls):
        returned = function(*arguments)
        for index, buffer in enumerate([*buffers, *returned]):
            yield f"buffer {index} after call {number}", buffer.read().tobytes()


def check(dev, function, text, overlap=False):
    graph = sl.graph(function)
    expected, found = dict(outcomes(dev, function, overlap)), dict(outcomes(dev, graph, overlap))
    differing = [place for place in expected if found[place] != expected[place]]
    assert not differing, f"{differing[0]} differs in\n{text}"

    plan = graph.plan(*fresh_buffers(dev), 5)
    unfused = sl.graph(fuse=False)(function).plan(*fresh_buffers(dev), 5)
    assert plan.launches < unfused.launches, f"nothing was fused in\n{text}"


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_a_random_program(dev, define, seed):
    text = Author(seed).program()
    check(dev, define(text), text, overlap=seed % 3 == 1)  # an overlap costs a second plan


def test_every_trap_between_launches_that_would_fuse(dev, define):
    """A few random programs miss some of them."""
    size = f"global_size={SIZES[1]}"
    both_ways = [f"lib.blend(a, b, k, {size})", f"lib.blend(b, a, k, {size})"]
    lines = [line for trap in REACHING for line in (*both_ways, f"{trap}(a, b, k, {size})")]
    text = as_function([*lines, *both_ways, "return []"])
    check(dev, define(text), text)
