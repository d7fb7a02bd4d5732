"""A workload's first call, in a process of its own: no earlier work hides its time or memory."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from time import perf_counter
from typing import NamedTuple

import seamline as sl
from seamline.cli.bench.contenders.replayed import Replayed
from seamline.cli.bench.workloads import workloads
from seamline.cli.failure import Failure

_CACHE_VARIABLES = ("SEAMLINE_CACHE_DIR", "POCL_CACHE_DIR", "CUDA_CACHE_PATH", "XDG_CACHE_HOME")
_PATIENCE = 600  # seconds


class FirstCall(NamedTuple):
    seconds: float  # to compile, upload, record and run
    peak_bytes: int


def first_call(device: sl.Device, name: str, *, quick: bool, cold: bool = False) -> FirstCall:
    """With `cold`, the child starts with Seamline's and the driver's caches empty."""
    call = f"_report({_index_of(device)}, {device.framework.value!r}, {name!r}, {quick})"
    with tempfile.TemporaryDirectory(prefix="seamline-bench-") as empty:
        caches = {each: os.path.join(empty, each) for each in _CACHE_VARIABLES if cold}
        try:
            child = subprocess.run(
                [sys.executable, "-c", f"from {__name__} import _report; {call}"],
                env=os.environ | caches,
                capture_output=True,
                text=True,
                timeout=_PATIENCE,
            )
        except subprocess.TimeoutExpired:
            raise Failure(f"{name}: its first call did not end within {_PATIENCE} s") from None
    if child.returncode:
        raise Failure(f"{name}: its first call failed ({child.returncode}):\n{child.stderr}")
    return FirstCall(*json.loads(child.stdout.splitlines()[-1]))


def _index_of(device: sl.Device) -> int:
    """Its place among its framework's devices. A card may be listed under the other framework."""
    cards = [card for card in sl.devices() if device.framework in card.frameworks]
    if device in cards:
        return cards.index(device)
    return [card.unique_id for card in cards].index(device.unique_id)


def _report(index: int, framework: str, name: str, quick: bool) -> None:
    device, workload = sl.device(index, framework=framework), workloads(quick)[name]
    arrays = workload.arrays()
    started = perf_counter()
    Replayed(device, replace(workload, arrays=lambda: arrays))()
    print(json.dumps([perf_counter() - started, device.memory_stats().peak]))
