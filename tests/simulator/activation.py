"""Puts the simulator under cuda-bindings, in this process and in its children."""

import ctypes
import functools
import os
import subprocess
import sys
from pathlib import Path

from . import build, nvrtc_hook

_DRIVER = "libcuda.so.1"
_PROBE = f"""
import ctypes
driver, count = ctypes.CDLL({_DRIVER!r}), ctypes.c_int()
assert driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value
"""


@functools.cache
def install() -> None:
    """Build the simulator if it is stale, and activate it. Call this before any CUDA call."""
    from cuda.bindings import nvrtc

    if _loaded_driver() is not None and not is_installed():
        raise RuntimeError("the real CUDA driver is loaded already; install the simulator first")
    export_environment()
    # The loader matches libraries by soname, so later requests for the driver get this one.
    ctypes.CDLL(str(build.driver_folder() / _DRIVER), ctypes.RTLD_GLOBAL)
    ctypes.CDLL(str(build.nccl_folder() / "libnccl.so.2"))
    nvrtc_hook.attach(nvrtc)


def export_environment() -> None:
    """Make the processes that this one starts use the simulator."""
    os.environ["CUDA_SIMULATOR_PROGRAMS"] = str(build.programs_folder())
    # A cached image loads only while its program is stored, so the two are removed together.
    os.environ.setdefault("SEAMLINE_CACHE_DIR", str(build.programs_folder() / "cache"))
    os.environ["CUDA_SIMULATOR_TOOLCHAIN"] = str(build.toolchain_folder())
    _prepend("LD_LIBRARY_PATH", build.driver_folder())
    _prepend("LD_LIBRARY_PATH", build.nccl_folder())
    os.environ.setdefault("NCCL_MULTI_RANK_GPU_ENABLE", "1")  # every rank sees the same card
    _prepend("PYTHONPATH", build.SOURCES / "startup")


def is_installed() -> bool:
    """Whether the CUDA driver of this process is the simulator."""
    return hasattr(_loaded_driver(), "simulator_reseed")


@functools.cache
def real_driver_present() -> bool:
    """Whether this machine has NVIDIA's driver and a GPU. Loads nothing into this process."""
    folders = [f for f in _entries("LD_LIBRARY_PATH") if not Path(f).is_relative_to(build.OUTPUT)]
    probe = subprocess.run(
        [sys.executable, "-I", "-S", "-c", _PROBE],
        env={**os.environ, "LD_LIBRARY_PATH": os.pathsep.join(folders)},
        capture_output=True,
    )
    return probe.returncode == 0


def _loaded_driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(_DRIVER, os.RTLD_NOLOAD)
    except OSError:
        return None


def _entries(variable: str) -> list[str]:
    return [entry for entry in os.environ.get(variable, "").split(os.pathsep) if entry]


def _prepend(variable: str, folder: Path) -> None:
    others = [entry for entry in _entries(variable) if entry != str(folder)]
    os.environ[variable] = os.pathsep.join([str(folder), *others])
