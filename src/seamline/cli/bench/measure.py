"""Runs a workload's contenders in turns, and checks that they end with the same bytes."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

import seamline as sl
from seamline.cli.bench.contenders import Contender
from seamline.cli.bench.contenders.replayed import Replayed
from seamline.cli.bench.first_call import first_call
from seamline.cli.bench.timing import medians
from seamline.cli.bench.workload import Workload
from seamline.cli.failure import Failure

COLD = "cold-start"
COLD_WORKLOAD = "chain-4k"
COLD_TARGET = 3.0  # seconds


@dataclass(frozen=True)
class Comparison:
    """Times are medians for one call, until the device has finished."""

    workload: str
    title: str
    peer: str
    peer_seconds: float | None  # None if the peer is not installed
    unfused_seconds: float
    seconds: float
    target: float
    unfused_launches: int
    launches: int
    first_call_seconds: float
    peak_bytes: int

    @property
    def ratio(self) -> float | None:
        return None if self.peer_seconds is None else self.peer_seconds / self.seconds

    @property
    def met(self) -> bool | None:
        return None if self.ratio is None else self.ratio >= self.target


@dataclass(frozen=True)
class ColdStart:
    workload: str
    title: str
    target: float
    first_call_seconds: float
    peak_bytes: int

    @property
    def met(self) -> bool:
        return self.first_call_seconds <= self.target


Result = Comparison | ColdStart


def cold_start(device: sl.Device, *, quick: bool) -> ColdStart:
    first = first_call(device, COLD_WORKLOAD, quick=quick, cold=True)
    return ColdStart(COLD, f"first call of {COLD_WORKLOAD}, caches empty", COLD_TARGET, *first)


def compare(device: sl.Device, workload: Workload, *, quick: bool) -> Comparison:
    first = first_call(device, workload.name, quick=quick)
    fused, unfused = Replayed(device, workload), Replayed(device, workload, fuse=False)
    contenders: dict[str, Contender] = {"Seamline": fused, "Seamline with fuse=False": unfused}
    peer, make_peer = _peer(device, workload)
    if make_peer:
        contenders[peer] = make_peer(device, workload)
    calls = 1 if quick else workload.calls
    bursts = {name: partial(_burst, contender, calls) for name, contender in contenders.items()}
    rounds = 1 if quick else workload.rounds
    times = {name: seconds / calls for name, seconds in medians(bursts, rounds, warm_up=1).items()}
    _check(workload, contenders)
    on_cuda = device.framework is sl.Framework.CUDA
    return Comparison(
        workload=workload.name,
        title=workload.title,
        peer=peer,
        peer_seconds=times.get(peer),
        unfused_seconds=times["Seamline with fuse=False"],
        seconds=times["Seamline"],
        target=workload.cuda_target if on_cuda else workload.opencl_target,
        unfused_launches=unfused.plan().launches,
        launches=fused.plan().launches,
        first_call_seconds=first.seconds,
        peak_bytes=first.peak_bytes,
    )


def _burst(contender: Contender, calls: int) -> None:
    for _ in range(calls):
        contender()


def _peer(
    device: sl.Device, workload: Workload
) -> tuple[str, Callable[[sl.Device, Workload], Contender] | None]:
    """Its name, and its class if it is installed."""
    if device.framework is sl.Framework.OPENCL:
        from seamline.cli.bench.contenders.prebound import Prebound

        return "pre-bound PyOpenCL", Prebound
    name = "CuPy eager" if workload.loops else "CuPy graph"
    if importlib.util.find_spec("cupy") is None:
        return name, None
    from seamline.cli.bench.contenders.captured import Captured

    return name, Captured


def _check(workload: Workload, contenders: dict[str, Contender]) -> None:
    (first, reference), *others = contenders.items()
    expected = reference.results()
    for name, contender in others:
        for buffer, found in contender.results().items():
            if found.tobytes() != expected[buffer].tobytes():
                raise Failure(f"{workload.name}: {first} and {name} disagree about '{buffer}'")
    if not (all(np.isfinite(a).all() for a in expected.values()) and workload.verify(expected)):
        raise Failure(f"{workload.name}: the contenders agree, but on a wrong answer")
