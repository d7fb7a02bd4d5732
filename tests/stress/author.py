"""Writes random programs, and the calls to make of them.

A program is Python text, so that a failure shows one that can be read, run and cut down. Its
function takes the uint32 buffers a to e, the float32 buffers x and y, the host arrays g and h, and
a number k. It also holds a buffer of its own, `held`. No launch races with itself.
"""

import itertools
import math
import random
import textwrap
from typing import NamedTuple

LENGTH = 320  # of each buffer and array: the largest launch, and room to shift it
POOL = 6 * LENGTH  # of the allocation that buffers can share
SIZES = (64, 288)  # the second is too large for a uchar
GRID = (16, 12)
FUSED_SHARE = 0.06  # each fused kernel is a run of the driver's compiler

POINTWISE = ["lib.blend", "lib.by_helpers", "lib.assign", "lib.assign_if_odd", "rival.blend"]
GUARDED = ["lib.below", "lib.leave_early", "lib.leave_from_loop"]
REACHING = [
    *("lib.from_neighbour", "lib.to_neighbour", "lib.from_first", "lib.reassigned_index"),
    *("lib.escaped_index", "lib.shadowed_index", "lib.moved_pointer", "lib.narrow_index"),
    *("lib.strided_loop", "lib.histogram", "lib.bytes_inside", "lib.cast_const_away"),
    "rival.by_helpers",
]


class Place(NamedTuple):
    allocation: int  # 0 is the pool
    start: int = 0

    def overlaps(self, other):
        return self.allocation == other.allocation and abs(self.start - other.start) < LENGTH


HELD = Place(0, 4 * LENGTH + 8)
SEPARATE = [Place(allocation) for allocation in range(1, 6)]


class Call(NamedTuple):
    way: str  # "call", "submit" or "eager"
    words: tuple[Place, ...]  # a to e
    swaps_floats: bool
    host_starts: tuple[int, int]  # of g and h, in one array
    k: int


class Program(NamedTuple):
    text: str
    calls: list[Call]
    options: dict  # for sl.graph
    trial: str | None = None  # the pass that wins if it is rehearsed
    pinned: bool = False  # whether the host arrays are
    features: frozenset[str] = frozenset()

    def __str__(self):
        heading = f"# {self.options}, trial={self.trial}, pinned={self.pinned}"
        return "\n".join([heading, self.text, *(f"# {call}" for call in self.calls)])


def indented(lines):
    return textwrap.indent("\n".join(lines or ["pass"]), "    ").splitlines()


def as_function(lines):
    return "\n".join(["def program(a, b, c, d, e, x, y, g, h, k):", *indented(lines)])


def random_program(seed, fuse=None):
    return _Author(seed, fuse).program()


class _Author:
    def __init__(self, seed, fuse):
        self.random = random.Random(seed)
        self.choice = self.random.choice
        by_chance = self.chance(FUSED_SHARE)
        self.fuse = by_chance if fuse is None else fuse
        self.calls = self.schedule()
        self.serial_numbers = itertools.count()
        self.temporaries = []  # those in scope
        self.results = []
        self.features = set()
        # Each program leaves some kinds out, or nearly all would have a seam in every loop.
        rare = [self.transfer, self.host, self.external, self.fence, self.indexed]
        self.extras = [kind for kind in rare if self.chance(0.35)]
        self.blocks = [kind for kind in (self.loop, self.branch, self.nested) if self.chance(0.4)]
        self.trial = self.choice([None, "lanes", "one-group"])
        if self.fuse and self.trial == "one-group":  # the other kinds would stand in its way
            self.extras, self.blocks = [], [self.loop]

    def chance(self, probability):
        return self.random.random() < probability

    def program(self):
        stretches = self.random.randint(1, 2 if self.fuse else 3)
        lines = [line for _ in range(stretches) for line in self.stretch()]
        results = [*self.results, *self.temporaries[: self.choice([0, 1])]]
        options = {
            "fuse": self.fuse,
            "in_flight": self.choice([1, 2, 3]),
            "memory": self.choice(["arena", "driver"]),
        }
        if len(self.pairs_apart()) < math.comb(len("abcde") + 1, 2):
            self.features.add("overlaps")
        if options["in_flight"] > 1 and "submit submit" in " ".join(c.way for c in self.calls):
            self.features.add("in flight")
        return Program(
            as_function([*lines, f"return [{', '.join(results)}]"]),
            self.calls,
            options,
            self.trial,
            self.chance(0.25),
            frozenset(self.features),
        )

    # The calls

    def schedule(self):
        layout = self.choice([self.separate, self.pooled, self.overlapping])
        ways = self.choice([["call"], ["submit"], ["call", "submit", "submit", "eager"]])
        calls = []
        for _ in range(self.random.randint(2, 5)):
            way, k = self.choice(ways if calls else ways[:2]), self.random.randrange(1000)
            if calls and self.chance(0.5):  # the same buffers again take a shorter path
                calls.append(calls[-1]._replace(way=way, k=self.choice([k, calls[-1].k])))
            else:
                host_starts = self.choice([(0, LENGTH), (0, LENGTH), (LENGTH, 0), (5, 0), (3, 3)])
                calls.append(Call(way, tuple(layout()), self.chance(0.5), host_starts, k))
        return calls

    def separate(self):
        return self.random.sample(SEPARATE, 5)

    def pooled(self):
        shift = self.choice([0, 1, 4, 8])
        return self.random.sample([*SEPARATE, *(Place(0, n * LENGTH + shift) for n in range(4))], 5)

    def overlapping(self):
        apart = [Place(0, start) for start in (0, LENGTH, 2 * LENGTH + 3, HELD.start + 32)]
        anywhere = [*apart, HELD, *(Place(0, start) for start in (1, 32, LENGTH - 5, LENGTH + 64))]
        return [*self.random.sample(apart, 3), *self.random.choices(anywhere, k=2)]

    def pairs_apart(self):
        """The names that never share a byte."""
        layouts = [dict(zip("abcde", call.words, strict=True), held=HELD) for call in self.calls]
        pairs = itertools.combinations(layouts[0], 2)
        return [(p, q) for p, q in pairs if not any(at[p].overlaps(at[q]) for at in layouts)]

    # Blocks of commands

    def stretch(self, depth=0):
        """Commands that have one size, and few buffers, so that neighbours depend on each other."""
        if not depth or self.chance(0.3):
            self.size = self.choice(SIZES)
        lines = self.new_temporary() if self.chance(0.4) else []
        self.buffers = [*self.choice(self.pairs_apart()), *self.temporaries[-1:]]
        traps = [self.reaching] * 4 + [self.in_groups, self.shifted, self.punned, self.other_size]
        plain = [self.pointwise, self.guarded, self.floats, self.scratch]
        plain += [self.fill, self.copy, self.alone]
        kinds = self.choice([plain, plain * 2 + traps, plain + traps, [self.grid] * 9 + plain])
        for _ in range(self.random.randint(0, 4) if depth else self.random.randint(3, 9)):
            if self.blocks and depth < 2 and self.chance(0.15):
                lines += self.choice(self.blocks)(depth + 1)
            else:
                lines += self.choice(self.extras if self.extras and self.chance(0.3) else kinds)()
        return lines

    def name(self, stem):
        return f"{stem}{next(self.serial_numbers)}"

    def new_temporary(self):
        name = self.name("t")
        first = self.choice([f"fill({self.number()})", f"copy_from({self.any_buffer()})"])
        self.temporaries.append(name)
        return [f"{name} = dev.empty({LENGTH}, 'u4')", f"{name}.{first}"]

    def body(self, depth, *last_lines):
        """Its name, and the lines that define it. What it makes stays inside it."""
        name, outer = self.name("body"), (self.size, self.buffers, self.temporaries, self.results)
        self.temporaries, self.results = [*self.temporaries], []
        lines = [*self.stretch(depth), *last_lines]
        if last_lines and self.chance(0.3):  # a pass that clears its flag still runs to its end
            lines += self.pointwise()
        self.size, self.buffers, self.temporaries, self.results = outer
        return name, [f"def {name}():", *indented(lines)]

    def decision(self):
        """A flag, and the line that sets it to 0, 1, 2 or 3 by the data."""
        flag, source = self.name("flag"), self.choice(self.buffers)
        return flag, f"lib.decide({flag}, {source}, global_size=1)"

    def loop(self, depth):
        self.features.add("loops")
        flag, decide = self.decision()
        if self.chance(0.5):
            opening, limit = [f"{flag} = dev.empty(1, 'i4')", decide], "k % 5"
            name, body = self.body(depth, decide)
        else:
            opening, limit = [f"{flag} = dev.full(1, k % 4, 'i4')"], self.choice([None, 2])
            name, body = self.body(depth, f"lib.count_down({flag}, global_size=1)")
        return [*opening, *body, f"sl.while_loop({flag}, {name}, max_iterations={limit})"]

    def branch(self, depth):
        self.features.add("branches")
        flag, decide = self.decision()
        bodies = dict(self.body(depth) for _ in range(self.random.randint(1, 3)))
        names = ", ".join(bodies)
        is_cond = len(bodies) < 3 and self.chance(0.5)
        choose = f"sl.cond({flag}, {names})" if is_cond else f"sl.switch({flag}, [{names}])"
        return [f"{flag} = dev.empty(1, 'i4')", decide, *itertools.chain(*bodies.values()), choose]

    def nested(self, depth):
        self.features.add("nested graphs")
        name, body = self.body(depth)
        return [*body, f"sl.graph({name}, fuse=False, inline=False)()"]

    # Operands

    def number(self):
        return self.choice(["k", "k", "k * 3 + 1", "7", "1000"])

    def pair(self):
        return self.random.sample(self.buffers, 2)

    def any_buffer(self):
        return self.choice([*"abcde", "held", *self.temporaries])

    def part(self, name, length):
        start = self.choice([0, 0, 0, 1, 4, LENGTH - length])
        return f"{name}[{start}:{start + length}]"

    def parts(self, *names):
        length = self.choice([self.size, self.size, self.size - 1, 7, 1, LENGTH - 4])
        return [self.part(name, length) for name in names]

    # Launches

    def launch(self, kernel, *arguments, **geometry):
        geometry = {"global_size": self.size} | geometry
        keywords = [f"{name}={value}" for name, value in geometry.items()]
        return [f"{kernel}({', '.join(map(str, [*arguments, *keywords]))})"]

    def pointwise(self):
        target, source = self.choice(self.buffers), self.choice(self.buffers)
        if target != source and self.chance(0.2):
            source = f"sl.readonly({source})"
        return self.launch(self.choice(POINTWISE), target, source, self.number())

    def alone(self):
        return self.launch("lib.bump", self.any_buffer(), self.number())

    def scratch(self):
        name, (target, source) = self.name("scratch"), self.pair()
        return [
            f"{name} = dev.empty({self.size}, 'u4')",
            *self.launch("lib.assign", self.choice([name, f"sl.overwrites({name})"]), source, "k"),
            *self.launch("lib.blend", target, name, self.number()),
        ]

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
        if self.size == SIZES[0] and self.chance(0.3):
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

    # Other commands

    def fill(self):
        target, source = self.pair()
        (filled,) = self.parts(source)
        # A fill wipes out the evidence of earlier mistakes, so another buffer takes it up first.
        return [*self.launch("lib.blend", target, source, 0), f"{filled}.fill({self.number()})"]

    def copy(self):
        names = self.choice([self.pair(), [self.choice(self.buffers), self.any_buffer()]])
        target, source = self.parts(*self.random.sample(names, 2))
        return [f"{target}.copy_from({source})"]

    def indexed(self):
        target, source = self.any_buffer(), self.any_buffer()
        return [f"{target}[k % 9].{self.choice(['fill(k)', f'copy_from({source}[k % 7])'])}"]

    def transfer(self):
        self.features.add("transfers")
        buffer, array = self.parts(self.any_buffer(), self.choice("gh"))
        array += self.choice(["", "", "[::-1]"])
        if self.chance(0.2):
            self.results.append(name := self.name("result"))
            return [f"{name} = {buffer}.read()"]
        return [self.choice([f"{buffer}.write({array})", f"{buffer}.read(out={array})"])]

    def host(self):
        self.features.add("seams")
        target, source = self.parts(*(self.choice([self.any_buffer()] * 4 + ["g"]) for _ in "ts"))
        if not source.startswith("g") and self.chance(0.5):
            source = f"sl.readonly({source})"
        return [f"sl.host(stir, {target}, {source}, {self.number()})"]

    def external(self):
        self.features.add("seams")
        target, source = self.parts(*self.pair())
        arguments = self.choice([f"{target}, {source}", f"sl.overwrites({target}), {source}"])
        return [f"sl.external(foreign_copy, {arguments}, capture={self.chance(0.5)})"]

    def fence(self):
        self.features.add("fences")
        word = f"{self.any_buffer()}[{self.choice([0, 5])}]"
        write_and_wait = [f"{word}.write_value(k)", f"{word}.wait_value(k)"]
        return self.choice([["sl.barrier()"], write_and_wait[:1], write_and_wait])
