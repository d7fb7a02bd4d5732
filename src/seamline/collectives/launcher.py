"""Finds the ranks that a launcher started, and MPI to talk to them."""

from __future__ import annotations

import functools
import os
import sys
import time
from typing import Any

from seamline.errors import CollectiveError
from seamline.process import at_exit

_SIZES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS", "MV2_COMM_WORLD_SIZE")
_LOCAL_RANKS = ("MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID")


@functools.cache
def mpi() -> Any:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise CollectiveError(
            f"several ranks need MPI ({error}); install an MPI library, and the 'mpi' extra: "
            "pip install 'seamline[mpi]'"
        ) from None
    if MPI.Query_thread() < MPI.THREAD_MULTIPLE:
        raise CollectiveError(
            "collectives progress on a thread; initialise MPI with THREAD_MULTIPLE"
        )
    at_exit(functools.partial(_abort_after_a_crash, MPI))
    return MPI


def _abort_after_a_crash(MPI: Any) -> None:
    """MPI's own exit waits for the other ranks, which may be waiting for this one."""
    if hasattr(sys, "last_value") and not hasattr(sys, "ps1") and not MPI.Is_finalized():
        sys.stdout.flush()
        sys.stderr.flush()
        MPI.COMM_WORLD.Abort(1)


def world() -> Any:
    """The communicator of all ranks, or None if this process is alone."""
    announced = max(int(os.environ.get(name) or 1) for name in _SIZES)
    if announced == 1 and "PMIX_RANK" not in os.environ and "mpi4py.MPI" not in sys.modules:
        return None
    everyone = mpi().COMM_WORLD
    if everyone.size == 1 and announced > 1:
        raise CollectiveError(
            f"the launcher started {announced} ranks, but MPI sees one; mpi4py uses another MPI "
            "library than the launcher does"
        )
    return everyone


def local_rank(comm: Any) -> int:
    """This rank's number on its machine."""
    for name in _LOCAL_RANKS:
        if name in os.environ:
            return int(os.environ[name])
    neighbours = comm.Split_type(mpi().COMM_TYPE_SHARED)
    try:
        return int(neighbours.rank)
    finally:
        neighbours.Free()


def duplicate(comm: Any, timeout: float) -> Any:
    """A private communicator, on which the user's own messages cannot be mistaken for ours."""
    twin, request = comm.Idup()
    deadline = time.monotonic() + timeout
    while not request.Test():
        if time.monotonic() > deadline:
            raise CollectiveError(f"Group: not every rank has made its group within {timeout:g} s")
        time.sleep(1e-4)
    return twin
