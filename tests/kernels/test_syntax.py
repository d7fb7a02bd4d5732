import dataclasses

import numpy as np
from kernels.targets import OpenCL

from seamline.kernels import datatypes as dt
from seamline.kernels import syntax as s
from seamline.kernels.analysis import analyze
from seamline.kernels.opencl_printer import to_opencl
from seamline.kernels.source import Source


def unit_of(text):
    return analyze(Source(text, "mine.cl")).unit


def test_the_tree_spells_out_conversions_and_keeps_lines():
    (kernel,) = unit_of("kernel void k(global float *p, char c) {\n\n p[0] = (c + 1); }").kernels
    p, c = (s.Name(parameter) for parameter in kernel.parameters)
    total = s.Binary(dt.INT, "+", s.Cast(dt.INT, c), s.Literal(dt.INT, 1))
    store = s.Assign(dt.FLOAT, s.Index(dt.FLOAT, p, s.Literal(dt.INT, 0)), s.Cast(dt.FLOAT, total))
    assert kernel.body.statements == (s.Evaluate(store),)
    assert kernel.body.statements[0].location == s.Location("mine.cl", 3)


def test_only_what_kernels_reach_is_kept():
    unit = unit_of("""
        constant int used = 1, unused = 2;
        int idle(read_only image2d_t image) { return unused; }
        int busy(void) { return used; }
        kernel void k(global int *p) { *p = busy(); }
    """)
    assert [function.name for function in unit.functions] == ["k", "busy"]
    assert [constant.variable.name for constant in unit.constants] == ["used"]


def test_rewriting_shares_what_it_leaves_alone():
    unit = unit_of("kernel void k(global int *p) { p[0] = 7; p[1] = 8; }")
    seven, nine = s.Literal(dt.INT, 7), s.Literal(dt.INT, 9)
    changed = s.rewrite(unit, lambda node: nine if node == seven else node)
    assert [node.value for node in s.walk(changed) if isinstance(node, s.Literal)] == [0, 9, 1, 8]
    assert changed.kernels[0].body.statements[1] is unit.kernels[0].body.statements[1]


def test_a_unit_built_by_code_may_reuse_a_name():
    out = s.Variable("x", dt.Pointer(dt.INT, dt.Space.GLOBAL))
    value = s.Variable("x", dt.INT)
    store = s.Assign(dt.INT, s.Dereference(dt.INT, s.Name(out)), s.Name(value))
    body = s.Block((s.Declare(value, s.Literal(dt.INT, -(2**31))), s.Evaluate(store)))
    unit = s.Unit((s.Function("k", dt.VOID, (out,), body, is_kernel=True),))
    result = np.zeros(1, np.int32)
    OpenCL(to_opencl(unit)).run("k", result, size=1)
    assert result[0] == -(2**31)


CONTRACTION = """
float before(float a, float b, float c) { return a * b + c; }
#pragma OPENCL FP_CONTRACT OFF
#if 0
#pragma OPENCL FP_CONTRACT ON
#endif
kernel void k(global float *p) {
    global float *row = p + 8 * get_global_id(0);
    float a = row[0], b = row[1], c = row[2];
    row[3] = before(a, b, c);
    row[4] = a * b + c;
    {
        #pragma OPENCL FP_CONTRACT ON
        row[5] = c - (a * b) + 0.1f * a;
        row[6] += a * (b * c);
    }
    row[7] = a + (b + c) / 3 - 0.1;
}
"""


def test_contraction_pragmas_are_recorded_where_they_apply():
    blocks = [node for node in s.walk(unit_of(CONTRACTION)) if isinstance(node, s.Block)]
    assert [block.contract for block in blocks] == ["OFF", "ON", None]


def test_contraction_that_cannot_be_followed_makes_an_analysis_uncertain():
    source = Source('_Pragma("OPENCL FP_CONTRACT OFF") kernel void k(void) {}')
    assert not analyze(source).certain
    assert analyze(dataclasses.replace(source, text=CONTRACTION)).certain


def test_reprinted_arithmetic_gives_the_same_bits():
    written = np.random.default_rng(0).standard_normal((256, 8), np.float32)
    reprinted = written.copy()
    OpenCL(CONTRACTION).run("k", written, size=256)
    OpenCL(to_opencl(unit_of(CONTRACTION))).run("k", reprinted, size=256)
    assert written.tobytes() == reprinted.tobytes()
