"""Host seams and loops, against hand-written PyOpenCL."""

import time

import numpy as np

import seamline as sl
from benchmarks.harness import Row, medians, microseconds, native_opencl

SOURCE = """
kernel void add(global float *x, float a) { x[get_global_id(0)] += a; }
kernel void count_down(global int *n) { *n -= 1; }
kernel void churn(global uint *x, uint rounds) {
    uint v = x[0];
    for (uint i = 0; i < rounds; i++) v = v * v + 12345 + (v >> 7);
    x[0] = v;
}"""
SIZE, PASSES = 256, 200


def negate(array):
    np.negative(array, out=array)


def by_hand(dev):
    """A queue, an array x and a counter, with the kernels bound to them beforehand."""
    import pyopencl as cl
    import pyopencl.array

    context, queue = native_opencl(dev)
    program = cl.Program(context, SOURCE).build()
    add, count_down = cl.Kernel(program, "add"), cl.Kernel(program, "count_down")
    x, counter = pyopencl.array.zeros(queue, SIZE, "f4"), pyopencl.array.zeros(queue, 1, "i4")
    add.set_args(x.data, np.float32(1))
    count_down.set_args(counter.data)
    return queue, x, counter, add, count_down


def round_trip(dev, lib):
    import pyopencl as cl

    queue, theirs, _, add, _ = by_hand(dev)
    host, data, x = np.empty(SIZE, "f4"), theirs.data, dev.zeros(SIZE, "f4")

    def hand_written():
        cl.enqueue_nd_range_kernel(queue, add, (SIZE,), None)
        cl.enqueue_copy(queue, host, data)
        negate(host)
        upload = cl.enqueue_copy(queue, data, host, is_blocking=False)
        cl.enqueue_nd_range_kernel(queue, add, (SIZE,), None)
        queue.finish()
        return upload

    @sl.graph
    def step(x):
        lib.add(x, 1, global_size=SIZE)
        sl.host(negate, x)
        lib.add(x, 1, global_size=SIZE)

    times = medians(
        {"PyOpenCL": hand_written, "Seamline": lambda: (step(x), dev.synchronize())}, 2001
    )
    np.testing.assert_array_equal(x.read(), theirs.get())
    ratio = times["Seamline"] / times["PyOpenCL"]
    return Row(
        "region, host seam, region", dev.name, ratio, "x its time", "<= 1.3", microseconds(times)
    )


def overlap(dev, lib):
    state, x = dev.zeros(1, "u4"), dev.zeros(SIZE, "f4")

    def alone(rounds):
        lib.churn(state, rounds, global_size=1)
        dev.synchronize()

    rounds = int(5e-3 / medians({"": lambda: alone(2_000_000)}, 9)[""] * 2_000_000)

    @sl.graph
    def step():
        lib.churn(state, rounds, global_size=1)
        lib.add(x, 1, global_size=SIZE)
        sl.host(lambda _: time.sleep(5e-3), x)
        lib.add(x, 1, global_size=SIZE)

    times = medians(
        {"device alone": lambda: alone(rounds), "both": lambda: (step(), dev.synchronize())}, 40
    )
    np.testing.assert_array_equal(x.read(), 84)
    name = "a 5 ms seam beside 5 ms of device work"
    return Row(name, dev.name, times["both"] * 1e3, "ms", "<= 6.5", microseconds(times))


def loop(dev, lib):
    import pyopencl as cl

    queue, theirs, counter, add, count_down = by_hand(dev)
    flag, data = np.empty(1, "i4"), counter.data
    x, remaining = dev.zeros(SIZE, "f4"), dev.zeros(1, "i4")

    def hand_written():
        flag[0] = PASSES
        cl.enqueue_copy(queue, data, flag)
        while flag[0]:
            cl.enqueue_nd_range_kernel(queue, add, (SIZE,), None)
            cl.enqueue_nd_range_kernel(queue, add, (SIZE,), None)
            cl.enqueue_nd_range_kernel(queue, count_down, (1,), None)
            cl.enqueue_copy(queue, flag, data)

    def one_pass():
        lib.add(x, 1, global_size=SIZE)
        lib.add(x, 1, global_size=SIZE)
        lib.count_down(remaining, global_size=1)

    @sl.graph(fuse=False)
    def solve():
        remaining.fill(PASSES)
        sl.while_loop(remaining, one_pass)

    times = medians(
        {"PyOpenCL": hand_written, "Seamline": lambda: (solve(), dev.synchronize())}, 40
    )
    np.testing.assert_array_equal(x.read(), theirs.get())
    ratio, detail = times["PyOpenCL"] / times["Seamline"], microseconds(times, PASSES) + " a pass"
    return Row("a loop of three kernels, unfused", dev.name, ratio, "x faster", ">= 1.4", detail)


def run(dev):
    lib = dev.compile(SOURCE)
    on_opencl = dev.framework is sl.Framework.OPENCL
    return (each(dev, lib) for each in ((round_trip, overlap, loop) if on_opencl else (overlap,)))
