"""NVRTC accepts every built-in of OpenCL C 1.2, on scalars and on vectors."""

import itertools

import pytest
from kernels.targets import compile_to_ptx

from seamline.kernels.source import Source

# In a call, x is a value and p points to one; i and q are the same for int; u is unsigned.
FLOAT_CALLS = {
    "x": """acos acosh acospi asin asinh asinpi atan atanh atanpi cbrt ceil cos cosh cospi erf erfc
        exp exp2 exp10 expm1 fabs floor ilogb lgamma log log2 log10 log1p logb rint round rsqrt sin
        sinh sinpi sqrt tan tanh tanpi tgamma trunc degrees radians sign length normalize isfinite
        isinf isnan isnormal signbit""",
    "x, x": """atan2 atan2pi copysign fdim fmax fmin fmod hypot maxmag minmag nextafter pow powr
        remainder max min step dot distance isequal isnotequal isgreater isgreaterequal isless
        islessequal islessgreater isordered isunordered""",
    "x, x, x": "fma mad clamp mix smoothstep bitselect",
    "x, p": "fract modf sincos",
    "x, i": "ldexp pown rootn",
    "x, q": "frexp lgamma_r",
    "x, x, q": "remquo",
    "x, x, u": "select",
    "u": "nan",
}
APPROXIMATE = [
    "cos",
    "exp",
    "exp2",
    "exp10",
    "log",
    "log2",
    "log10",
    "recip",
    "rsqrt",
    "sin",
    "tan",
]
SINGLE_CALLS = {
    "x": "fast_length fast_normalize native_sqrt half_sqrt "
    + " ".join(f"native_{name} half_{name}" for name in APPROXIMATE),
    "x, x": "fast_distance native_divide half_divide native_powr half_powr",
}
INTEGER_CALLS = {
    "x": "abs clz popcount",
    "x, x": "abs_diff add_sat hadd rhadd max min mul_hi rotate sub_sat",
    "x, x, x": "clamp mad_hi mad_sat bitselect select",
}
UNSIGNED = {"char": "uchar", "short": "ushort", "int": "uint", "long": "ulong"}
INTEGERS = [*UNSIGNED, *UNSIGNED.values()]
UNSIGNED |= {"float": "uint", "double": "ulong"}
MODES = ["", "_rte", "_rtz", "_rtp", "_rtn"]


def assert_compiles(statements):
    # Compiling checks every call, and then drops them all, which saves the optimiser's time.
    text = "kernel void k(global void *g, local void *l) { if (0) {\n%s\n} }"
    assert b".entry cl_k" in compile_to_ptx(Source(text % "\n".join(statements)))


def calls(table, types):
    for type, lanes in itertools.product(types, ["", "3"]):
        yield f"{{ {type}{lanes} x, *p; int{lanes} i, *q; {UNSIGNED.get(type, type)}{lanes} u;"
        for arguments, names in table.items():
            yield from (f"{name}({arguments});" for name in names.split())
        yield "}"


@pytest.mark.parametrize(
    ("table", "types"),
    [
        (FLOAT_CALLS, ["float", "double"]),
        (SINGLE_CALLS, ["float"]),
        (INTEGER_CALLS, INTEGERS),
        ({"x, x": "mul24", "x, x, x": "mad24"}, ["int", "uint"]),
        ({"x, u": "upsample"}, ["char", "ushort", "int"]),
        ({"x": "any all"}, ["char", "long"]),
    ],
    ids=["float", "single", "integer", "24-bit", "upsample", "tests"],
)
def test_functions_of_values(table, types):
    assert_compiles(calls(table, types))


def test_conversions():
    types = [*INTEGERS, "float", "double"]
    assert_compiles(
        f"convert_{to}{saturate}{mode}(({source})0); convert_{to}8{mode}(({source}8)0);"
        for to, source, mode in itertools.product(
            types, ["char", "ulong", "float", "double"], MODES
        )
        for saturate in ["_sat" if to in INTEGERS else ""]
    )


def test_loads_and_stores():
    assert_compiles(
        f"vstore{n}(vload{n}(0, (global double *)g), 1, (local double *)l);"
        f"vstore_half{n}{mode}(vloada_half{n}(0, (global half *)g), 1, (local half *)l);"
        f"vstorea_half{n}{mode}((double{n})0, 1, (local half *)l);"
        f"vload_half{n}(0, (global half *)g); prefetch((global int{n} *)g, 1);"
        "read_mem_fence(CLK_LOCAL_MEM_FENCE); write_mem_fence(CLK_GLOBAL_MEM_FENCE);"
        for n, mode in itertools.product([2, 3, 4, 8, 16], MODES)
    )


def test_atomics():
    operands = {"inc": 0, "dec": 0, "cmpxchg": 2}
    operands |= dict.fromkeys(["add", "sub", "xchg", "min", "max", "and", "or", "xor"], 1)
    families = [("atomic", "int"), ("atomic", "uint"), ("atom", "long"), ("atom", "ulong")]
    assert_compiles(
        f"{family}_{name}((global {type} *)g{f', ({type})1' * count});"
        for (family, type), (name, count) in itertools.product(families, operands.items())
    )
