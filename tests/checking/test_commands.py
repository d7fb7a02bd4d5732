"""Unwritten memory that a copy, a read or a flag uses."""

import pytest
from checking.findings import reported
from collectives.launcher import needs_mpi, succeed
from support import both_ways, contents, first_usable, selecting

import seamline as sl

USES = {
    "copy": lambda x: x.device.empty(1, "i4").copy_from(x),  # wrong
    "read": lambda x: x.read(),  # wrong
    "while_loop": lambda x: sl.while_loop(x, lambda: x.fill(0)),  # wrong
    "cond": lambda x: sl.cond(x, lambda: x.fill(0)),  # wrong
    "switch": lambda x: sl.switch(x, [lambda: x.fill(0)]),  # wrong
    "wait_value": lambda x: x.wait_value(0),  # wrong
}


@both_ways
@pytest.mark.parametrize("command", USES)
def test_only_written_memory_may_be_used(dev, way, command):
    @way
    def step(index):
        pair = dev.empty(2, "i4")
        pair[0].fill(0)
        USES[command](pair[index])

    step(0)
    with reported(f"{command} at", "nothing has written element 0"):
        step(1)


@both_ways
def test_a_temporary_is_new_in_each_pass_and_each_call(dev, way):
    @way
    def step(flag, is_first, out):
        def body():
            kept = dev.empty(1, "i4")
            sl.cond(is_first, lambda: kept.fill(7))
            out.copy_from(kept)  # wrong
            is_first.fill(0)

        sl.while_loop(flag, body, max_iterations=2)

    out = dev.zeros(1, "i4")
    with reported("copy at"):
        step(dev.full(1, 1, "i4"), dev.full(1, 1, "i4"), out)
    assert contents(out) == [7]


@both_ways
def test_a_branch_that_is_not_taken_neither_reads_nor_writes(dev, way):
    @way
    def step(flag, out):
        blank = dev.empty(1, "i4")
        sl.cond(flag, lambda: out.copy_from(blank))
        sl.cond(flag, lambda: out.fill(1))

    step(dev.zeros(1, "i4"), out := dev.empty(1, "i4"))
    with reported("read at"):
        out.read()  # wrong


RANK = """
import pytest
import seamline as sl

with sl.Group() as group:
    dev = group.device

    def total(x):
        group.all_reduce(x, out=(out := dev.empty(2, "i4")))
        return out.read()

    for way in (total, sl.graph(total)):
        for value in (1, 2):
            assert way(dev.full(2, value, "i4")).tolist() == [2 * value] * 2
        with pytest.raises(sl.CheckError, match="all_reduce at <string>:9: it reads unin"):
            way(dev.empty(2, "i4"))
"""


@needs_mpi
def test_a_collective_reads_its_source_and_writes_its_output_once():
    succeed(2, "-c", RANK, **selecting(first_usable("opencl")))
