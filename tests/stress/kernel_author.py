"""Writes random kernels whose behaviour OpenCL C defines.

Each takes `(y, x, k, n)`, stirs what it computes into a variable `h`, and stores that in an element
of y that no other work-item touches. It may read any element of x.
"""

import contextlib
import itertools
import random
from pathlib import Path
from typing import NamedTuple

from stress.author import indented
from stress.expressions import COMPARISONS, INTEGERS, UNSIGNED, WIDTHS, Expressions

KERNELS = 8  # in a source
ITEMS, GROUP = 32, 8
LENGTH = 4 * ITEMS  # of x and y

# These are plain names in OpenCL C, but mean something to C++, to CUDA or to Seamline's own code.
AWKWARD_NAMES = [
    *("class", "new", "this", "template", "namespace", "operator", "and", "threadIdx", "warpSize"),
    *("item", "lane", "latch", "first", "size", "buffer0", "value2", "result", "y_offset", "fused"),
]
HEADINGS = [
    "kernel void {}(global uint *y, global const uint *x, uint k, int n)",
    "__kernel void {}(__global Word *const restrict y, const global Word x[], Word k, const int n)",
    "KERNEL({})",
]
IDS = ["get_global_id(0)", "ID(0)", "same(ID(0))", "get_global_id(0) - get_global_offset(0)"]
OWN = ["i", "i", "(i + 3 - 3)", "(2 * i - i)", "same(i)", "(long)i", "mad24((int)i, 1, 0)"]
# Each of these gives no two work-items the same element.
OTHERS = [
    *("(i ^ 1)", "(i + 1)", "(2 * i)", "(i << 2)", "(get_global_size(0) - 1 - i)"),
    *("((i + k) % 32)", "(i ? i - 1 : 31)", "(uchar)(i * 3)", "((uint)(i - 1) + 1L & 63)"),
]
PLACES = ["y[{}]", "y[{}]", "(*(y + {}))", "(*element(y, {}))", "(&y[{}])[0]", "(y + 2)[{} - 2L]"]
# Sums wrap around in some of these, and only for some types of `i`.
GUARDS = [
    *("i < n", "n > i", "i <= n - 1", "i + 1 < n", "i - 1 < n", "i - 2u < n", "i < n - 40"),
    *("i < get_global_size(0)", "i > 0 && i < n", "(int)i - 1 < (uint)n", "i < k - 2000", "i >= 0"),
]


class Kernel(NamedTuple):
    name: str
    local_size: int | None


def random_source(seed, barriers_in_branches):
    """Its text, and its kernels."""
    generator = random.Random(seed)
    has_barriers = generator.random() < 0.4
    lines, kernels = [Path(__file__).with_name("prelude.cl").read_text()], []
    for number in range(KERNELS):
        uses_groups = generator.random() < (0.5 if has_barriers else 0.1)
        kernels.append(Kernel(f"k{number}", GROUP if uses_groups else None))
        author = _Author(generator, uses_groups, has_barriers and uses_groups, barriers_in_branches)
        lines += author.kernel(kernels[-1].name)
    return "\n".join(lines), kernels


class _Author(Expressions):
    def __init__(self, generator, uses_groups, has_barriers, barriers_in_branches):
        super().__init__(generator)
        self.has_barriers = has_barriers
        self.group_blocks = [self.group_loop, *[self.group_branch] * barriers_in_branches]
        self.uses_groups = uses_groups
        self.numbers = itertools.count()
        self.unused_names = generator.sample(AWKWARD_NAMES, 4)
        self.targets = []  # the integers that may be assigned
        self.exits = []  # the jumps that are allowed here
        self.in_step = has_barriers  # whether the whole group comes here together

    def chance(self, probability):
        return self.random.random() < probability

    def name(self):
        is_awkward = self.unused_names and self.chance(0.3)
        return self.unused_names.pop() if is_awkward else f"v{next(self.numbers)}"

    def index(self):
        return self.choice(OTHERS if self.chance(0.12) else OWN)

    def kernel(self, name):
        index = self.index()
        own = self.choice(PLACES).format(index)
        ids = [*IDS, *["own_id()"] * 4 * self.uses_groups]
        lines = [
            *[f"local uint tile[{GROUP}];"] * self.has_barriers,
            f"{self.choice(['int', 'uint', 'size_t', 'long'])} i = {self.choice(ids)};",
            f"uint h = {own} + x[{self.index()}];",
        ]
        self.values = ["h", "h", "i", "k", "n", "get_global_size(0)", f"x[{self.index()}]"]
        self.values += [
            "get_local_id(0)",
            "get_group_id(0)",
            "get_num_groups(0)",
        ] * self.uses_groups
        self.targets = ["h", *["k"] * (self.chance(0.2) and "k" not in index)]
        if not self.has_barriers:
            self.exits = [f"{{ {own} = h; return; }}"]
        store = self.choice([f"{own} = h;", f"{own} += h;", f"put(&{own}, h);"])
        guard = self.choice(GUARDS)
        ending = self.choice([store, f"if ({guard}) {store}", f"if (!({guard})) return; {store}"])
        lines += [*self.statements(self.random.randint(3, 7), depth=2), ending]
        return [self.choice(HEADINGS).format(name) + " {", *indented(lines), "}", ""]

    @contextlib.contextmanager
    def scope(self, **changes):
        kept = ("values", "targets", "vectors", "exits", "in_step")
        outer = {name: getattr(self, name) for name in kept}
        vars(self).update(changes)
        yield
        vars(self).update(outer)

    def statements(self, count, depth):
        """In a scope of their own, whose variables all go into `h` at its end."""
        kinds = [self.scalar, self.new_vector, self.pointer]
        kinds += [self.assignment, self.effects, self.change_vector, self.jump] * 2
        # A goto, or braces that initialise what outlives a barrier, would rule out one-group.
        kinds += [self.exchange] * 6 if self.in_step else [self.record, self.array]
        blocks = [self.branch, self.loop, self.loop, self.switch, self.shadow]
        blocks += [self.skip] * (not self.uses_groups)
        blocks += self.group_blocks * 4 * self.in_step
        with self.scope():
            outer, lines = {*self.targets, *self.vectors}, []
            for _ in range(count):
                is_block = depth and self.chance(0.35)
                lines += self.choice(blocks)(depth - 1) if is_block else self.choice(kinds)()
            made = [name for name in self.targets if name not in outer]
            made += [f"{name}.s0 + {name}.s1" for name in self.vectors if name not in outer]
            return [*lines, *(f"h = h * 31 + ({value});" for value in made)]

    def block(self, heading, depth, ending="}", **changes):
        with self.scope(**{"in_step": False} | changes):
            lines = self.statements(self.random.randint(1, 3), depth)
        return [f"{heading} {{".lstrip(), *indented(lines), ending]

    def declare(self, *places):
        self.values, self.targets = [*self.values, *places], [*self.targets, *places]

    # Declarations

    def scalar(self):
        name, type = self.name(), self.choice([*INTEGERS, "bool", "volatile int", "private Word"])
        line = f"{type} {name} = {self.integer()};"
        self.declare(name)
        return [line]

    def record(self):
        name, a, b = self.name(), self.integer(2), self.integer(2)
        value = self.choice(
            [
                f"{{{a}, {{1, {{2, {b}}}}}}}",
                f"{{.last = {a}, .inner.pair[1] = {b}, 9}}",
                f"{{.inner = turned(DEFAULTS), .lanes = (uint2)((uint){a}, (uint){b})}}",
            ]
        )
        fields = ["first", "inner.pair[1]", "inner.word", "lanes.y", "last"]
        self.declare(*(f"{name}.{field}" for field in self.random.sample(fields, 3)))
        return [f"Outer {name} = {value};"]

    def array(self):
        name, type = self.name(), self.choice(INTEGERS)
        line = f"{type} {name}[4] = {{{self.integer(2)}, {self.integer(2)}}};"
        self.declare(f"{name}[0]", f"{name}[i & 3]")
        return [line]

    def pointer(self):
        name, cell = self.name(), self.name()
        line = f"uint {cell} = {self.integer(2)}, *{name} = &{cell};"
        self.declare(cell, f"(*{name})")
        return [line, f"advance({name}, {self.integer(1)});"]

    def new_vector(self):
        name, element, lanes = self.name(), self.choice(UNSIGNED), self.choice(WIDTHS)
        line = f"{element}{lanes} {name} = {self.vector(element, lanes, 2)};"
        self.vectors = self.vectors | {name: (element, lanes)}
        self.values = [*self.values, f"{name}.s{lanes - 1}"]
        return [line]

    # Effects

    def assignment(self):
        target, value = self.choice(self.targets), self.integer()
        forms = [f"= {value}", f"^= {value}", f"|= {value} & 9", f">>= {value} & 3"]
        forms += [f"{operator}= (ulong){value} | 1" for operator in "+-*/%"]
        return [f"{target} {self.choice(forms)};" if target != "h" else f"h += {value};"]

    def effects(self):
        """Their order is fixed, and each must happen exactly as often as it is written."""
        count, cells, a, b = self.name(), self.name(), self.integer(2), self.integer(2)
        forms = [
            f"{a} && {count}++",
            f"{a} || ({count} -= 3, h ^= {count})",
            f"{a} ? ++{count} : (h += {b})",
            f"{cells}[{count}++ & 1] += (uint2)((uint){a}, 5)",
            f"{cells}[--{count} & 1].yx *= (uint){a}",
            f"{cells}[{count}++ & 1].y++",
            f"h ^= ({count} += 77) + sizeof(h++)",
            f"h += ({cells}[1].yx = {cells}[0] + {count}--).x",
            f"SWAP({count}, h)",
        ]
        return [
            f"{{ uchar {count} = {self.integer(1)};",
            f"uint2 {cells}[2] = {{(uint2)(1, 2), (uint2)(h)}};",
            f"{self.choice(forms)};",
            f"h = h * 5 + {count} + {cells}[0].x * 3 + {cells}[0].y + {cells}[1].x * {cells}[1].y;",
            "}",
        ]

    def change_vector(self):
        if not self.vectors:
            return self.new_vector()
        name, (element, lanes) = self.choice(list(self.vectors.items()))
        count = self.choice([width for width in WIDTHS if width <= lanes])
        chosen = "".join(map(str, self.random.sample(range(lanes), count)))
        operator = self.choice(["=", "+=", "^=", "<<="])
        return [f"{name}.s{chosen} {operator} {self.vector(element, count, 2)};"]

    # Control flow

    def condition(self):
        if self.chance(0.3):
            return self.choice(GUARDS)
        return f"({self.integer(2)} & 3) {self.choice(COMPARISONS)} (h & 3)"

    def jump(self):
        return [f"if ({self.condition()}) {self.choice(self.exits or ['h++;'])}"]

    def branch(self, depth):
        otherwise = self.block("else", depth) if self.chance(0.5) else []
        return [*self.block(f"if ({self.condition()})", depth), *otherwise]

    def loop(self, depth):
        name, limit = self.name(), f"({self.integer(1)} & 3)"
        setup, heading, ending = self.choice(
            [
                ("", f"for (int {name} = 0; {name} < {limit}; {name}++)", "}"),
                ("", f"for (char {name} = 3, step = 1; {name} > {limit}; {name} -= step++)", "}"),
                (f"int {name} = {limit};", f"while ({name}-- > 0)", "}"),
                (f"uint {name} = 0;", "do", f"}} while (++{name} < {limit});"),
            ]
        )
        inside = {"exits": [*self.exits, "break;", "continue;"], "values": [*self.values, name]}
        return [setup, *self.block(heading, depth, ending, **inside)]

    def switch(self, depth):
        lines = []
        for label in self.random.sample(["case 0:", "case 1: case ON:", "case 2:", "default:"], 3):
            ending = self.choice(["}", "} break;"])
            lines += self.block(label, depth, ending, exits=[*self.exits, "break;"])
        return [f"switch ((h ^ {self.integer(1)}) & 7) {{", *lines, "}"]

    def skip(self, depth):
        label = self.name()
        return self.block("", depth, f"}} {label}:;", exits=[*self.exits, *[f"goto {label};"] * 3])

    def shadow(self, depth):
        """The inner `n` is not the parameter, though a guard looks the same."""
        value = self.name()
        opening = f"{{ int {value} = {self.integer(1)} & 31; int n = {value};"
        return self.block(opening, depth, "} }", in_step=self.in_step)

    # Work-groups

    def exchange(self):
        lane = f"(get_local_id(0) + {self.integer(0)})"
        wait = "barrier(CLK_LOCAL_MEM_FENCE);"
        if self.chance(0.5):
            return [f"h += exchange(tile, {self.integer(0)}, {lane});"]
        return [wait, "tile[get_local_id(0)] = h;", wait, f"h = h * 3 + tile[{lane} % {GROUP}];"]

    def group_loop(self, depth):
        name = self.name()
        setup, heading = self.choice(
            [
                ("", f"for (int {name} = {GROUP} / 2; {name}; {name} >>= 1)"),
                ("", f"for (size_t {name} = get_group_id(0); {name} < 3; {name}++)"),
                (
                    "",
                    f"for (int {name} = get_local_id(0); {name} < 2 * {GROUP}; {name} += {GROUP})",
                ),
                (f"int {name} = 2;", f"for (; {name} > 0; {name}--)"),
            ]
        )
        return [setup, *self.block(heading, depth, in_step=True, values=[*self.values, name])]

    def group_branch(self, depth):
        condition = self.choice(["get_group_id(0) & 1", f"i / {GROUP} != 2", "x[0] & 1"])
        return self.block(f"if ({condition})", depth, in_step=True)
