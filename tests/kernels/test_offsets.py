import numpy as np
import pytest
from kernels.targets import OpenCL

from seamline.kernels.analysis import analyze
from seamline.kernels.offsets import with_offsets
from seamline.kernels.source import Source

BODY = "{ y[get_global_id(0)] = a * x[get_global_id(0)]; }"
PARAMETERS = "global int *y, int a, global const int *x"

EDITED_IN_PLACE = {
    "plain": f"kernel void k({PARAMETERS}) {BODY}",
    "qualified": f"kernel void k(global int *const restrict y, int a, constant int *const x){BODY}",
    "arrays": f"kernel void k(global volatile int y[const 4], int a, global int x[]) {BODY}",
    "prototype": f"kernel void k(global int *, int, global const int *);\n"
    f"kernel void k({PARAMETERS} /* ) */\n)\n{BODY}",
    "accents": f"// größe → k(…)\nkernel void k({PARAMETERS}) /* é */ {BODY}",
    "macro_parameters": f"#define ALL {PARAMETERS}\nkernel void k(ALL) {BODY}",
    "uncertain": f"#ifdef __APPLE__\n#endif\nkernel void k({PARAMETERS}) {BODY}",
    "local_array": f"""kernel void k({PARAMETERS}) {{
        local int seen[4];
        seen[get_local_id(0)] = x[get_local_id(0)];
        barrier(CLK_LOCAL_MEM_FENCE);
        y[3 - get_local_id(0)] = a * seen[3 - get_local_id(0)];
    }}""",
}
PRINTED = {
    "macro_kernel": f"#define MAKE(name) kernel void name({PARAMETERS}) {BODY}\nMAKE(k)",
    "called": f"kernel void inner({PARAMETERS}) {BODY}\n"
    f"kernel void k({PARAMETERS}) {{ inner(y, a, x); }}",
    "hidden_const": "typedef global int *const fixed;\n"
    f"kernel void k(fixed y, int a, fixed x) {BODY}",
    "leading_pragma": f"kernel void k({PARAMETERS}) {{\n#pragma OPENCL FP_CONTRACT OFF\n{BODY} }}",
}


def assert_takes_offsets(source, options=()):
    text, kernels = with_offsets(source, analyze(source))
    assert "k" in kernels
    x, y = np.arange(8, dtype=np.int32), np.zeros(8, np.int32)
    OpenCL(text, options).run("k", y, np.int32(10), x, np.uint64(4), np.uint64(12), size=4, group=4)
    assert y.tolist() == [0, 30, 40, 50, 60, 0, 0, 0]
    return text


@pytest.mark.parametrize("case", EDITED_IN_PLACE)
def test_offsets_go_into_the_users_own_lines(case):
    original = EDITED_IN_PLACE[case]
    assert assert_takes_offsets(Source(original)).count("\n") == original.count("\n")


@pytest.mark.parametrize("case", PRINTED)
def test_kernels_that_cannot_be_edited_are_printed_anew(case):
    assert "#line" in assert_takes_offsets(Source(PRINTED[case]))


def test_an_included_kernel_is_printed_and_defines_are_not_applied_twice(tmp_path):
    (tmp_path / "k.h").write_text(
        f"#undef gain\nkernel void k({PARAMETERS}) {{ int gain = 1; a *= gain; {BODY} }}"
    )
    source = Source('#include "k.h"', defines=(("gain", "1"),), include_dirs=(str(tmp_path),))
    assert_takes_offsets(source, ["-Dgain=1"])


@pytest.mark.parametrize(
    "text",
    [
        "#ifdef __APPLE__\n#endif\n" + PRINTED["macro_kernel"],
        f"kernel void k({PARAMETERS})\n#ifdef __APPLE__\n{{}}\n#else\n{BODY}\n#endif",
        "#ifdef __APPLE__\nkernel void k(int a) {}\n"
        f"#else\nkernel void k({PARAMETERS}){BODY}\n#endif",
    ],
)
def test_a_kernel_that_the_driver_may_see_differently_is_left_alone(text):
    assert with_offsets(Source(text), analyze(Source(text))) == (text, frozenset())


def test_kernels_without_buffers_need_no_edit():
    source = Source("kernel void a(void) {} kernel void b() {} kernel void c(local int *p) {}")
    assert with_offsets(source, analyze(source)) == (source.text, {"a", "b", "c"})


def test_a_kernel_is_edited_though_clang_rejects_another():
    source = Source(f"kernel void k({PARAMETERS}) {BODY} kernel void other(vendor_type x) {{}}")
    text, kernels = with_offsets(source, analyze(source))
    assert kernels == {"k"} and text.count("unsigned long") == 2
