"""The cost of a launch: 200 small kernels in a row, unfused."""

import itertools

import numpy as np

import seamline as sl
from benchmarks.harness import Row, medians, microseconds, native_opencl

SOURCE = """
kernel void axpy(global float *y, global const float *x, float a) {
    size_t i = get_global_id(0);
    y[i] += a * x[i];
}"""
LAUNCHES, SIZE, ROUNDS = 200, 256, 150


def chain(dev):
    lib = dev.compile(SOURCE)

    def run(y, x, a):
        for _ in range(LAUNCHES):
            lib.axpy(y, x, a, global_size=SIZE)

    return run, dev.full(SIZE, 1, "f4")


def on_opencl(dev):
    import pyopencl as cl
    import pyopencl.array

    context, queue = native_opencl(dev)
    program = cl.Program(context, SOURCE).build()
    plain, bound = cl.Kernel(program, "axpy"), cl.Kernel(program, "axpy")
    their_x = pyopencl.array.to_device(queue, np.ones(SIZE, "f4"))
    theirs = [pyopencl.array.zeros(queue, SIZE, "f4") for _ in range(2)]
    bound.set_args(theirs[1].data, their_x.data, np.float32(0.5))

    def usual():
        y, x = theirs[0].data, their_x.data
        for _ in range(LAUNCHES):
            plain(queue, (SIZE,), None, y, x, np.float32(0.5))
        queue.finish()

    def prebound():
        enqueue, size = cl.enqueue_nd_range_kernel, (SIZE,)
        for _ in range(LAUNCHES):
            enqueue(queue, bound, size, None)
        queue.finish()

    eager, x = chain(dev)
    graph, ours = sl.graph(fuse=False)(eager), [dev.zeros(SIZE, "f4") for _ in range(2)]
    times = medians(
        {
            "usual": usual,
            "pre-bound": prebound,
            "eager": lambda: (eager(ours[0], x, 0.5), dev.synchronize()),
            "replay": lambda: (graph(ours[1], x, 0.5), dev.synchronize()),
        },
        ROUNDS,
    )
    for result in [*(y.get() for y in theirs), *(y.read() for y in ours)]:
        np.testing.assert_array_equal(result, (ROUNDS + 2) * LAUNCHES * 0.5)
    usual_time, bound_time, eager_time, replay_time = times.values()
    detail = microseconds(times, LAUNCHES) + " a launch"
    yield Row(
        "replay against usual PyOpenCL",
        dev.name,
        usual_time / replay_time,
        "x faster",
        ">= 5",
        detail,
    )
    yield Row(
        "replay against pre-bound PyOpenCL",
        dev.name,
        replay_time / bound_time,
        "x its time",
        "<= 1.15",
    )
    yield Row("eager against usual PyOpenCL", dev.name, usual_time / eager_time, "x faster", ">= 2")


def on_cuda(dev):
    from cuda.bindings import driver as cu

    eager, x = chain(dev)
    graph, y = sl.graph(fuse=False)(eager), dev.zeros(SIZE, "f4")
    graph(y, x, 0.5)
    (instance,) = graph.plan(y, x, 0.5)._replayer._lanes[0].instances.values()
    (region,) = instance.executables.values()
    executable, stream, calls = region._executable, dev._engine.main.stream, itertools.count(1)

    def drain():
        if next(calls) % 17 == 0:  # a full queue would make either launch block
            dev.synchronize()

    contenders = {
        "cuGraphLaunch": lambda: cu.cuGraphLaunch(executable, stream),
        "replay": lambda: graph(y, x, 0.5),
    }
    with dev._engine.backend.context:
        times = medians(contenders, 1000, drain)
    np.testing.assert_array_equal(y.read(), next(calls) * LAUNCHES * 0.5)
    extra = (times["replay"] - times["cuGraphLaunch"]) * 1e6
    name = "replay's host time above cuGraphLaunch"
    yield Row(name, dev.name, extra, "us", "<= 10", microseconds(times))


def run(dev):
    return on_cuda(dev) if dev.framework is sl.Framework.CUDA else on_opencl(dev)
