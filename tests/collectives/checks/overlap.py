"""What goes on while a peer is missing. The peer comes only once told, so no clock is involved."""

import contextlib

import pytest
from collectives.world import expect, reduced
from mpi4py import MPI

import seamline as sl


def release_the_others(w):
    for rank in range(1, w.size):
        MPI.COMM_WORLD.send(None, rank)


@contextlib.contextmanager
def rank_0_goes_first(w):
    if w.rank > 0:
        MPI.COMM_WORLD.recv(source=0)
    yield
    if w.rank == 0:
        release_the_others(w)


def check_queueing_waits_for_nobody(w):
    for wait in sl.ComputeWait:
        rows, x = w.spread(8)
        with rank_0_goes_first(w):
            work = w.group.all_reduce(x, wait=wait)
            if w.rank == 0:
                assert not work.done()
                with pytest.raises(sl.Timeout):
                    work.wait(0.01)
        expect(x, reduced(rows))


def check_compute_runs_on_until_the_sync(w):
    rows, x = w.spread(16)
    with rank_0_goes_first(w):
        w.group.all_reduce(x[:8])
        w.add(x[8:], 1)
        expect(x[8:], rows[w.rank, 8:] + 1)
    w.group.sync_collective()
    expect(x[:8], reduced(rows[:, :8]))


def check_now_holds_back_unrelated_work(w):
    x, aside = w.dev.zeros(8, "f4"), w.dev.zeros(8, "f4")
    w.skew()
    work = w.group.all_reduce(x, wait=sl.ComputeWait.NOW)
    w.add(aside, 1)
    expect(aside, 1)
    work.wait(timeout=5)
    assert work.done()


def check_an_early_read_waits_for_one_collective_only(w):
    (rows, x), y = w.spread(8), w.dev.full(8, 1, "f4")
    w.group.all_reduce(x)
    with rank_0_goes_first(w):
        w.group.all_reduce(y)
        expect(x, reduced(rows))
    expect(y, w.size)


def check_a_collective_overlaps_a_seam(w):
    group = w.group

    def meanwhile(_):
        if w.rank == 0:
            release_the_others(w)

    @sl.graph
    def step(x, y):
        group.all_reduce(x)
        sl.host(meanwhile, y)
        group.sync_collective()

    for _ in range(2):
        rows, x = w.spread(8)
        if w.rank > 0:
            MPI.COMM_WORLD.recv(source=0)
        step(x, w.dev.zeros(1, "f4"))
        expect(x, reduced(rows))


def check_a_group_of_some_ranks(w):
    half = MPI.COMM_WORLD.Split(w.rank % 2)
    group, (rows, x) = sl.Group(w.dev, comm=half, timeout=30), w.spread(8)
    assert (group.rank, group.size) == (half.rank, half.size)
    group.all_reduce(x)
    expect(x, reduced(rows[w.rank % 2 :: 2]))
    group.close()
