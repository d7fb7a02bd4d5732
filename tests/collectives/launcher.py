"""Starts ranks on this machine, and sees to it that none outlives its test."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]
MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
LIMIT = 120  # seconds

needs_mpi = pytest.mark.skipif(
    not (MPIEXEC and importlib.util.find_spec("mpi4py")), reason="needs mpiexec and mpi4py"
)
each_transport = pytest.mark.parametrize("route", ["opencl", "cuda-nccl"], indirect=True)


def launch(ranks, *arguments, **environment):
    """Runs Python with these arguments, under mpiexec for more than one rank."""
    command = [MPIEXEC, "-n", str(ranks)] if ranks > 1 else []
    command += [sys.executable, *map(str, arguments)]
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(TESTS)]))
    with subprocess.Popen(
        command,
        # MPICH's launcher keeps the limit by itself too, in case pytest is killed.
        env={**os.environ, "PYTHONPATH": path, "MPIEXEC_TIMEOUT": str(LIMIT + 10), **environment},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as job:
        try:
            output, _ = job.communicate(timeout=LIMIT)
        except subprocess.TimeoutExpired:
            pytest.fail(f"still running after {LIMIT} s:\n{stop(job)}", pytrace=False)
        finally:
            if job.poll() is None:
                stop(job)
    return subprocess.CompletedProcess(command, job.returncode, output)


def stop(job):
    """Ranks leave the launcher's process group, so the launcher has to end them."""
    job.terminate()
    try:
        return job.communicate(timeout=5)[0]
    except subprocess.TimeoutExpired:
        job.kill()
        return "the launcher did not stop when asked"


def succeed(ranks, *arguments, **environment):
    job = launch(ranks, *arguments, **environment)
    if job.returncode:
        pytest.fail(f"exit code {job.returncode}:\n{job.stdout}", pytrace=False)
    return job.stdout
