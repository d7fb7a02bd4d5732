"""Random OpenCL C expressions that have no effects, and one defined value.

Arithmetic that could overflow is unsigned, divisors are odd, and floats stay finite.
"""

UNSIGNED = ["uchar", "ushort", "uint", "ulong"]
INTEGERS = [*UNSIGNED, "char", "short", "int", "long"]
WIDTHS = [2, 3, 4, 8]
COMPARISONS = ["<", "<=", ">", ">=", "==", "!="]
CONSTANTS = [
    *("0", "1", "(-1)", "7", "31", "33", "255u", "0x8000", "017", "2147483647", "0x80000000"),
    *("4294967296", "0xffffffffffffffffUL", "(-2147483647 - 1)", "'\\n'", "'\\xe9'", "true"),
    *("BACK", "FURTHER", "INT_MIN", "UCHAR_MAX", "sizeof(Outer)", "vec_step(short3)"),
    *("DEFAULTS.word", "DEFAULTS.pair[0]", "TABLE[1][3]"),
]


class Expressions:
    """`values` holds the text of each integer in scope, and `vectors` the type of each vector."""

    def __init__(self, random):
        self.random, self.choice = random, random.choice
        self.values = []
        self.vectors = {}

    def _expand(self, forms, depth, **others):
        """Picks a form, and fills each of its blanks with a new expression or a choice."""
        makers = {
            "any": lambda: self.integer(depth - 1),
            "float": lambda: self.floating(depth - 1),
            "compare": COMPARISONS,
            "bitwise": "&|^",
            "wrapping": "+-*",
            **others,
        }
        return self.choice(forms).format_map(_Blanks(makers, self.choice))

    def integer(self, depth=3):
        if depth <= 0 or self.random.random() < 0.15:
            return self.choice(self.choice([self.values] * 3 + [CONSTANTS]))
        type, unsigned = self.choice(INTEGERS), self.choice(UNSIGNED)
        lanes = self.choice(WIDTHS)
        forms = [
            *["((uint){any} {wrapping} (int){any})", "((ulong){any} {wrapping} {any})"] * 2,
            *("((short){any} {wrapping} (char){any})", "({any} {bitwise} {any})"),
            *("((uint){any} << {any})", "({any} >> {any})", "((ulong){any} {divide} ({any} | 1))"),
            *("((short){any} {divide} (char)({any} | 1))", "({any} {compare} {any})"),
            *("({any} && {any})", "({any} || {any})", "({any} ? {any} : {any})", "(!{any})"),
            *("(~{any})", "(- -(ushort){any})", "(-(ulong){any})", "((void){any}, {any})"),
            *("(({type}){any})", "((bool){any})", "convert_{type}_sat((long){any})"),
            *("{binary}(({type}){any}, ({type}){any})", "{unary}(({type}){any})"),
            *("TABLE[{any} & 1][{any} & 3]", "({any} & 3)[TABLE[0]]", "same({any})"),
            *("turned((Inner){{{any}, {{{any}}}}}).pair[1]", "((Pun){{{any}}}).halves[1]"),
            *("as_uint({float})", "convert_int_sat_rte({float})", "({float} {compare} {float})"),
            *("({vector}).s{lane}", "({vector}).s{lane}", "{reduce}({vector} {compare} {vector})"),
        ]
        return self._expand(
            forms,
            depth,
            type=[type],
            divide="/%",
            binary=["min", "max", "rotate", "hadd", "add_sat", "sub_sat", "mul_hi"],
            unary=["popcount", "clz"],
            vector=lambda: self.vector(unsigned, lanes, depth - 1),
            lane=range(lanes),
            reduce=["any", "all"],
        )

    def floating(self, depth):
        if depth <= 0:
            return self._expand(["((float)(char){any})", "0.1f", "0x1.8p-3f", "(-3e2f)"], depth)
        forms = ["({float} {wrapping} {float})"] * 3 + ["({float} * (uchar){any})", "(-{float})"]
        forms += ["floor({float})", "({any} ? {float} : {float})", "((float)({float} / 3.0))"]
        return self._expand(forms, min(depth, 2))

    def vector(self, element, lanes, depth):
        """Its elements are unsigned."""
        type = f"{element}{lanes}"
        known = [name for name, each in self.vectors.items() if each == (element, lanes)]
        wider, other = self.choice(WIDTHS), self.choice(UNSIGNED)
        parts = ", ".join(["({element}){any}"] * lanes)
        forms = [f"(({type})({parts}))", "(({type})(({element}){any}))", *known * 4]
        if depth > 0:
            forms += [
                *("({same} {wrapping} {same})", "({same} {bitwise} ({element}){any})", "(~{same})"),
                *("({same} << {same})", "({same} / ({same} | ({element})1))", "(-{same})"),
                *("as_{type}({same} {compare} {same})", "as_{type}({same} && {same})"),
                *("({same} {compare} {same} ? {same} : {same})", "({any} ? {same} : {same})"),
                *("select({same}, {same}, {same})", "rotate({same}, {same})", "as_{type}(!{same})"),
                *("convert_{type}_sat({other})", "({wider}).s" + "{lane}" * lanes),
                *["(({type})(({same}).hi, ({same}).even))"] * (lanes != 3),
            ]
        return self._expand(
            forms,
            depth,
            type=[type],
            element=[element],
            same=lambda: self.vector(element, lanes, depth - 1),
            other=lambda: self.vector(other, lanes, depth - 1),
            wider=lambda: self.vector(element, wider, depth - 1),
            lane=range(wider),
        )


class _Blanks(dict):
    def __init__(self, makers, choice):
        super().__init__(makers)
        self._choice = choice

    def __getitem__(self, name):
        maker = super().__getitem__(name)
        return maker() if callable(maker) else self._choice(maker)
