"""A warm compile of a 1,000-line file."""

import seamline as sl
from benchmarks.harness import Row, medians, microseconds, native_opencl

KERNEL = """kernel void smooth{n}(global float *out, global const float *in, int size) {{
    int i = get_global_id(0);
    if (i >= size) return;
    float total = 0;
    for (int k = -{n}; k <= {n}; k++) {{
        int j = clamp(i + k, 0, size - 1);
        total += in[j] * exp(-0.5f * k * k);
    }}
    out[i] = total;
}}
"""


def run(dev):
    if dev.framework is not sl.Framework.OPENCL:
        return
    import pyopencl as cl

    source, (context, _) = "".join(KERNEL.format(n=n) for n in range(100)), native_opencl(dev)
    assert source.count("\n") == 1000 and len(dev.compile(source).kernels) == 100
    contenders = {
        "PyOpenCL": lambda: cl.Program(context, source).build(),
        "Seamline": lambda: dev.compile(source),
    }
    times = medians(contenders, 9)
    ratio = times["Seamline"] / times["PyOpenCL"]
    yield Row(
        "warm compile against PyOpenCL",
        dev.name,
        ratio,
        "x its time",
        "<= 1.5",
        microseconds(times),
    )
