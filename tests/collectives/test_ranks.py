"""The modules of `checks/`, on real ranks."""

import pytest
from collectives.launcher import needs_mpi, succeed

ANY_SIZE = ("operations", "ordering", "graphs", "arguments")

WITHOUT_MPI = """
import runpy, sys
sys.modules["mpi4py"] = None
runpy.run_module("collectives.rank", run_name="__main__")
"""


def test_one_rank_needs_no_launcher_and_no_mpi(route):
    if route.pop("SEAMLINE_TRANSPORT") == "nccl":
        pytest.skip("one rank has no transport")
    assert "passed check_a_closed_group" in succeed(1, "-c", WITHOUT_MPI, *ANY_SIZE, **route)


@needs_mpi
@pytest.mark.parametrize(
    ("ranks", "modules"),
    [(2, (*ANY_SIZE, "overlap")), (3, ("operations", "graphs")), (4, ("operations", "ordering"))],
    ids=["2", "3", "4"],
)
def test_ranks_agree_with_numpy(route, ranks, modules):
    assert "passed check_" in succeed(ranks, "-m", "collectives.rank", *modules, **route)
