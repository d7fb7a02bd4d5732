"""Two ranks on this machine, against hand-written PyOpenCL with mpi4py.

`run` starts this module again under mpiexec, and rank 0 reports its rows as JSON.
"""

import dataclasses
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np

import seamline as sl
from benchmarks.harness import Row, medians, microseconds, native_opencl
from benchmarks.seams import SOURCE

LATENESS = 20e-3


def all_reduce(group, comm, label, count, rounds, target):
    import pyopencl as cl
    import pyopencl.array
    from mpi4py import MPI

    dev, (_, queue) = group.device, native_opencl(group.device)
    host = np.full(count, group.rank + 1, "f4")
    x, total = dev.array(host), dev.zeros(count, "f4")
    their_x = pyopencl.array.to_device(queue, host).data
    theirs = pyopencl.array.zeros(queue, count, "f4")
    their_total, own_times = theirs.data, []

    def hand_written():
        cl.enqueue_copy(queue, host, their_x)
        comm.Allreduce(MPI.IN_PLACE, host)
        cl.enqueue_copy(queue, their_total, host)

    def seamline():
        work = group.all_reduce(x, out=total)
        group.sync_collective()
        dev.synchronize()
        own_times.append(work._seconds)

    times = medians({"by hand": hand_written, "Seamline": seamline}, rounds, comm.Barrier)
    np.testing.assert_array_equal([theirs.get(), total.read()], 3)
    detail = f"{microseconds(times)}, of which the collective {median(own_times) * 1e6:.1f} us"
    ratio = times["Seamline"] / times["by hand"]
    return Row(f"all-reduce of {label}, two ranks", dev.name, ratio, "x its time", target, detail)


def late_peer(group, comm):
    """Rank 0 computes for as long as rank 1 is late."""
    dev = group.device
    lib, state = dev.compile(SOURCE), dev.zeros(1, "u4")
    x, total = dev.full(1024, group.rank + 1, "f4"), dev.zeros(1024, "f4")
    own_times = {wait: [] for wait in sl.ComputeWait}

    def compute(rounds):
        if group.rank == 0:
            lib.churn(state, rounds, global_size=1)

    def alone(rounds):
        compute(rounds)
        dev.synchronize()

    def step(wait):
        if group.rank == 1:
            time.sleep(LATENESS)
        work = group.all_reduce(x, out=total, wait=wait)
        compute(rounds)
        group.sync_collective()
        dev.synchronize()
        own_times[wait].append(work._seconds)

    def meet():
        """A barrier that leaves the cores to the rank that is still being timed."""
        request = comm.Ibarrier()
        while not request.Test():
            time.sleep(1e-4)
        comm.Barrier()

    rounds = int(LATENESS / medians({"": lambda: alone(2_000_000)}, 9, meet)[""] * 2_000_000)
    contenders = {wait: lambda wait=wait: step(wait) for wait in sl.ComputeWait}
    times = medians({"alone": lambda: alone(rounds), **contenders}, 25, meet)
    np.testing.assert_array_equal(total.read(), 3)
    waited = {wait: times[wait] - times["alone"] for wait in sl.ComputeWait}
    detail = "; ".join(
        f"{wait.name}: the collective took {median(own_times[wait]) * 1e3:.1f} ms,"
        f" compute waited {waited[wait] * 1e3:.1f} ms"
        for wait in sl.ComputeWait
    )
    hidden = 100 * (1 - waited[sl.ComputeWait.AT_SYNC] / waited[sl.ComputeWait.NOW])
    return Row("AT_SYNC with a peer 20 ms late", dev.name, hidden, "% hidden", ">= 80", detail)


def one_rank():
    from mpi4py import MPI

    group, comm = sl.Group(sl.device(), timeout=60), MPI.COMM_WORLD
    rows = []
    if group.device.framework is sl.Framework.OPENCL:
        rows.append(all_reduce(group, comm, "4 MB", 1 << 20, 100, "<= 1.25"))
        rows.append(all_reduce(group, comm, "4 bytes", 1, 1000, "<= 2"))
    rows.append(late_peer(group, comm))
    if group.rank == 0:
        print(json.dumps([dataclasses.asdict(row) for row in rows]))


def run(dev):
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
    if not (mpiexec and importlib.util.find_spec("mpi4py")):
        print("collectives: skipped, for want of mpiexec or mpi4py")
        return []
    job = subprocess.run(
        [mpiexec, "-n", "2", sys.executable, "-m", "benchmarks.collectives"],
        env={**os.environ, "MPIEXEC_TIMEOUT": "300"},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return [Row(**row) for row in json.loads(job.stdout.splitlines()[-1])]


if __name__ == "__main__":
    one_rank()
