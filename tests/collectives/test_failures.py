"""A job that goes wrong says so and ends. One that went well ends too."""

import textwrap

from collectives.launcher import each_transport, launch, needs_mpi, succeed

pytestmark = needs_mpi

PREAMBLE = """
import os, time
import seamline as sl

x = sl.device().full(8, 1, "f4")
from mpi4py import MPI  # the ranks meet here, so a slow start does not use up the timeout

group = sl.Group(x.device, timeout={timeout})
group.all_reduce(x).wait()
"""


def script(text, timeout=30):
    return "-c", PREAMBLE.format(timeout=timeout) + textwrap.dedent(text)


def test_late_and_disagreeing_ranks(route):
    assert "passed check_other_groups" in succeed(2, "-m", "collectives.rank", "failures", **route)


@each_transport
def test_a_dead_rank_ends_the_job(route):
    program = """
        if group.rank == 1:
            print("dying", flush=True)
            os._exit(3)
        group.all_reduce(x)
        print("survived", "with", x.read())
    """
    job = launch(2, *script(program), **route)
    assert job.returncode and "dying" in job.stdout and "survived with" not in job.stdout


@each_transport
def test_an_exception_on_one_rank_ends_the_job(route):
    program = """
        if group.rank == 1:
            raise ValueError("a mistake of the user's")
        group.all_reduce(x)
        print("survived", "with", x.read())
    """
    job = launch(2, *script(program), **route)
    assert job.returncode and "ValueError" in job.stdout and "survived with" not in job.stdout


@each_transport
def test_an_uncaught_timeout_does_not_wait_for_the_stuck_rank(route):
    program = """
        if group.rank == 1:
            time.sleep(3600)
        group.all_reduce(x)
        x.read()
    """
    job = launch(2, *script(program, timeout=1.5), **route)
    assert job.returncode and "CollectiveError: all_reduce" in job.stdout, job.stdout


@each_transport
def test_checking_names_both_sides_of_a_disagreement(route):
    program = """
        try:
            group.all_reduce(x[: 8 - group.rank]).wait()
        except sl.CollectiveError as error:
            print(error)
    """
    output = succeed(2, *script(program), SEAMLINE_CHECK="1", **route)
    assert output.count("8 x float32") == output.count("7 x float32") == 2, output


def test_exit_is_clean_with_live_graphs_and_unfinished_work(route):
    program = """
        step = sl.graph(lambda x: [group.all_reduce(x) for _ in range(2)] and None)
        step(x), step(x)
        group.all_reduce(x)
    """
    assert succeed(2, *script(program), **route) == ""
