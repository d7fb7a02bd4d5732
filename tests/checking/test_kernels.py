"""Mistakes in launches, and launches that only look like mistakes."""

import ctypes

import numpy as np
import pytest
from checking.findings import N, reported
from support import both_ways, contents, ramp

import seamline as sl
from seamline.cli import main

NATIVE = """
extern "C" __global__ void add(int *x, int shift) { x[(int)threadIdx.x + shift] += 1; }
extern "C" __global__ void copy(int *out, const int *in) { out[threadIdx.x] = in[threadIdx.x]; }
"""


@both_ways
@pytest.mark.parametrize("value", [5, 0])
def test_a_false_readonly_is_found_and_changes_nothing(dev, suspects, way, value):
    @way
    def step(x):
        suspects.set(sl.readonly(x), 0, value, global_size=N)  # wrong

    with reported("set at", "'out'", "sl.readonly", "elements 0 to 15"):
        step(x := dev.zeros(N, "i4"))
    assert not x.read().any()


@both_ways
@pytest.mark.parametrize("keep", [1, 0])  # 0 times a NaN is not 0
def test_an_overwrites_that_reads_the_old_contents(dev, suspects, way, keep):
    @way
    def step(y):
        suspects.blend(sl.overwrites(y), keep, 0, global_size=N)  # wrong

    with reported("blend at", "'y'", "sl.overwrites", "old contents"):
        step(dev.zeros(N, "f4"))


@both_ways
def test_an_overwrites_that_leaves_an_element(dev, suspects, way):
    @way
    def step(x):
        suspects.set(sl.overwrites(x), 0, 0, global_size=N)  # wrong

    with reported("'out'", "sl.overwrites", "leaves element 16 unwritten"):
        step(dev.zeros(N + 1, "i4"))


@both_ways
@pytest.mark.parametrize("is_view", [False, True])
@pytest.mark.parametrize(("shift", "where"), [(1, "end, at element 16"), (-1, "element -1")])
def test_a_write_just_outside(dev, suspects, way, is_view, shift, where):
    @way
    def step(x):
        suspects.set(x[3 : 3 + N] if is_view else x, shift, 0, global_size=N)  # wrong

    with reported("writes outside", "'out'", where):
        step(dev.zeros(N + 8 * is_view, "i4"))


def test_a_write_a_whole_row_outside(dev, suspects):
    with reported("writes outside", "elements 8000 to 8015"):
        suspects.set(dev.zeros(4096, "i4"), 8000, 1, global_size=N)  # wrong


def test_an_update_just_outside(dev, suspects):
    with reported("writes outside", "'y'"):
        suspects.blend(dev.zeros(N, "f4"), 1, 1, global_size=N)  # wrong


def test_a_read_just_outside(dev, suspects):
    with reported("reads outside", "'in'"):
        suspects.copy(dev.empty(N, "i4"), dev.zeros(N, "i4"), 1, global_size=N)  # wrong


def test_a_write_into_a_neighbour_that_is_only_read(dev, suspects):
    both = dev.array(ramp(3 * N, "i4"))
    with reported("writes outside", "'out'", "element 15"):
        suspects.copy(both[1:N], both[N:], 0, global_size=N)  # wrong


@both_ways
def test_a_read_of_a_partly_written_buffer(dev, suspects, way):
    @way
    def step(out):
        part = dev.empty(N, "i4")
        part[: N - 1].fill(3)
        suspects.copy(out, part, 0, global_size=N)  # wrong

    with reported("copy at", "'in'", "nothing has written element 15"):
        step(dev.zeros(N, "i4"))


def test_a_recycled_block_is_not_written(dev, suspects):
    out = dev.empty(N, "i4")
    dev.zeros(N, "i4")
    with reported("'in'", "nothing has written"):
        suspects.copy(out, dev.empty(N, "i4"), 0, global_size=N)  # wrong


def test_unwritten_indices_and_divisors_do_not_crash(dev, suspects):
    out, table = dev.empty(N, "i4"), dev.array(ramp(N, "i4") + 9)
    with reported("'index'", "nothing has written"):
        suspects.gather(out, table, dev.empty(N, "i4"), global_size=N)  # wrong


def test_a_read_that_leaves_every_number_as_it_was(dev, lib):
    with reported("add at", "nothing has written"):
        lib.add(dev.empty(4, "f4"), 0, global_size=4)  # wrong


def test_large_inputs(dev, suspects):
    large, out = dev.empty(1 << 17, "i4"), dev.empty(N, "i4")
    with reported("'in'", "nothing has written"):
        suspects.copy(out, large, 0, global_size=N)  # wrong
    large.write(ramp(large.size, "i4"))
    suspects.copy(out, large, 1, global_size=N)
    assert contents(out) == list(range(1, N + 1))


def test_an_accumulator_that_was_not_cleared(dev, suspects):
    with reported("'total'", "nothing has written"):
        suspects.tally(dev.empty(1, "i4"), global_size=N)  # wrong


@both_ways
@pytest.mark.parametrize("value", [0, 1, 2, 127])  # the poison's own values
def test_parts_of_buffers_may_stay_unwritten(dev, suspects, way, value):
    @way
    def step():
        first, second = dev.empty(2 * N, "i4"), dev.empty(2 * N, "i4")
        suspects.set(first, 0, value, global_size=N)
        suspects.copy(sl.overwrites(second[:N]), first, 0, global_size=N)
        return second

    result = step()
    assert contents(result[:N]) == [value] * N
    with reported("read at", "elements 16 to 31"):
        result.read()  # wrong


def test_an_output_that_inference_takes_for_an_input(dev, suspects):
    suspects.set_then_add(x := dev.empty(N, "i4"), 3, global_size=N)
    suspects.set_then_add(sl.overwrites(y := dev.empty(N, "i4")), 3, global_size=N)
    assert contents(x) == contents(y) == [4] * N


def test_one_buffer_passed_twice(dev, suspects):
    x = dev.array(ramp(2 * N, "i4"))
    suspects.copy(sl.overwrites(x[:N]), sl.readonly(x), N, global_size=N)
    suspects.copy(sl.overwrites(x[N:]), sl.readonly(x[N:]), 0, global_size=N)
    assert contents(x) == 2 * list(range(N, 2 * N))


def test_results_that_differ_from_run_to_run(dev, suspects):
    for _ in range(10):
        places, total = dev.empty(8 * N, "i4"), dev.zeros(1, "f4")
        suspects.race(places, dev.zeros(1, "i4"), total, global_size=4 * N, local_size=1)
        assert sorted(contents(places[: 4 * N])) == list(range(4 * N))
        assert contents(total) == pytest.approx([(1 / np.arange(3, 4 * N + 3)).sum()])


def test_padding_need_not_be_written(dev, suspects):
    records = dev.empty(N, np.dtype([("tag", "i1"), ("count", "i4")], align=True))
    points = dev.empty((N, 4), "f4")
    suspects.set_fields(sl.overwrites(records), sl.overwrites(points), global_size=N)
    assert contents(records) == [(1, 2)] * N
    assert (points.read()[:, :3] == 3).all()


def test_a_kernel_prints_once(dev, suspects, capfd):
    suspects.announce(dev.empty(N, "i4"), global_size=N)
    suspects.greet(global_size=1)
    dev.synchronize()
    ctypes.CDLL(None).fflush(None)
    assert capfd.readouterr().out == "launched\nhello\n"


def test_memory_that_another_library_may_have_written(dev, suspects):
    x, out = dev.empty(N, "i4"), dev.empty(N, "i4")
    suspects.copy(out, dev.asarray(x.native()), 0, global_size=N)
    assert contents(out) == contents(x)


def test_a_kernel_from_a_built_file(dev, tmp_path):
    pytest.importorskip("cuda.bindings")
    source, built = tmp_path / "set.cl", tmp_path / "set.seamline"
    source.write_text("kernel void set(global int *x) { x[get_global_id(0) + 1] = 1; }")
    architecture = "sm_{}{}".format(*dev.compute_capability or (9, 0))
    assert main(["build", str(source), "-o", str(built), "--arch", architecture]) == 0
    with reported("set at", "past the end"):
        dev.load(built).set(dev.zeros(N, "i4"), global_size=N)  # wrong


@both_ways
def test_cuda_kernels(cuda, way):
    lib = cuda.compile(NATIVE, language="cuda")

    @way
    def add(x, shift, promise):
        lib.add(promise(x), shift, grid=1, block=N)  # wrong

    def plain(x):
        return x

    x, out = cuda.zeros(N, "i4"), cuda.empty(N, "i4")
    add(x, 0, plain)
    lib.copy(out, x, grid=1, block=N)
    assert contents(out) == [1] * N
    for args, words in [
        ((x, 0, sl.readonly), "sl.readonly"),
        ((x, 0, sl.overwrites), "old contents"),
        ((x, 1, plain), "past the end"),
        ((cuda.empty(N, "i4"), 0, plain), "nothing has written"),
    ]:
        with reported("add at", "'x'", words):
            add(*args)
