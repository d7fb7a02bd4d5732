"""Starts a group's operations: on the device's transport, or through the host for MPI."""

from __future__ import annotations

import logging
import os
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from seamline.backends.base import Address, Op, Transport
from seamline.collectives.pending import Pending
from seamline.collectives.progress import Job, Progress
from seamline.errors import ArgumentError, CollectiveError
from seamline.kernels.signature import Access
from seamline.plan.commands import CommandKind
from seamline.plan.operations import Operation
from seamline.plan.views import round_up
from seamline.runtime.device import Device
from seamline.runtime.engine import Footprint

_log = logging.getLogger("seamline")

_MOST_PENDING = 1024
_ALIGNMENT = 64


@dataclass(frozen=True, eq=False)
class Exchange:
    """Operations that start together: the payload of a collective command.

    `sizes` and `accesses` have two entries for each operation: its source's and its target's.
    """

    channel: Channel
    label: str
    operations: tuple[Operation, ...]
    sizes: tuple[int, ...]
    accesses: tuple[Access, ...]
    blocks_all: bool

    @property
    def is_on_device(self) -> bool:
        transport = self.channel.transport
        return transport is not None and all(map(transport.carries, self.operations))

    @property
    def is_captured(self) -> bool:
        return self.channel.captures and self.is_on_device

    def footprint(self, addresses: Sequence[Address]) -> Footprint:
        footprint: Footprint = {}
        for (memory, at), nbytes, access in zip(addresses, self.sizes, self.accesses, strict=True):
            if nbytes and access is not Access.UNUSED:
                footprint.setdefault(memory, []).append((at, at + nbytes, access.writes))
        return footprint

    def __call__(self, stream: Any, addresses: Sequence[Address]) -> None:
        assert self.channel.transport is not None
        self.channel.transport.enqueue(stream, self.operations, addresses)


class Channel:
    def __init__(self, device: Device, comm: Any, timeout: float) -> None:
        self._engine = engine = device._engine
        self._progress = Progress(comm, timeout)
        self._pending: deque[Pending] = deque()
        self._checks = os.environ.get("SEAMLINE_CHECK", "0") not in ("", "0")
        self._is_closed = False
        self.transport = self._progress.transport = self._device_transport(device, timeout)
        self.captures = False
        if self.transport is not None:
            # The ranks decide together, once: all capture, or all use seams.
            self.captures = all(self._progress.headers.allgather(self.transport.can_be_captured()))
            with engine.lock:
                self._queue = engine.backend.queue()
            engine.retire_with(self, self.transport.release)  # after the graphs that hold it

    def _device_transport(self, device: Device, timeout: float) -> Transport | None:
        choice = os.environ.get("SEAMLINE_TRANSPORT", "").lower()
        if choice not in ("", "mpi", "nccl"):
            raise ArgumentError(f"SEAMLINE_TRANSPORT is {choice!r}; use mpi or nccl")
        comm, backend = self._progress.headers, self._engine.backend
        able, cards = zip(
            *comm.allgather((choice != "mpi" and backend.can_transport(), device.uuid)), strict=True
        )
        if choice == "nccl" and not all(able):
            raise CollectiveError(
                "SEAMLINE_TRANSPORT=nccl needs CUDA and the 'nccl' extra on every rank"
            )
        if not all(able) or (len(set(cards)) < len(cards) and choice != "nccl"):
            _log.info("the group uses MPI: not every rank has NCCL and a GPU of its own")
            return None
        return backend.transport(comm.rank, comm.size, comm.bcast, timeout)

    def require_usable(self, label: str) -> None:
        if self._is_closed or self._progress.error:
            raise CollectiveError(f"{label}: {self._progress.error or 'the group is closed'}")

    def start(self, exchange: Exchange, addresses: Sequence[Address], holds: object) -> Pending:
        engine, footprint = self._engine, exchange.footprint(addresses)
        with engine.lock:
            if engine.detached:
                engine.order(engine.main, footprint)
        pending = self._pending_for(exchange, footprint, holds)
        if exchange.is_on_device:
            self._start_on_device(exchange, addresses, pending)
        else:
            self._stage(exchange, addresses, pending)
            self._progress.start(pending.job)
        self._track(pending)
        return pending

    def announce(self, exchange: Exchange, addresses: Sequence[Address]) -> Pending:
        """For a captured exchange that is about to be launched: the ranks must still agree."""
        pending = self._pending_for(exchange, exchange.footprint(addresses), None)
        self._agree(pending)
        return pending

    def launched(self, pending: Pending) -> None:
        with self._engine.lock:
            pending.job.on_device = self._engine.main.mark()
        self._track(pending)

    def _pending_for(self, exchange: Exchange, footprint: Footprint, holds: object) -> Pending:
        self.require_usable(exchange.label)
        job = Job(exchange.label, exchange.operations)
        return Pending(self._engine, self._progress, job, footprint, exchange.blocks_all, holds)

    def _agree(self, pending: Pending) -> None:
        with self._engine.lock:
            pending.job.ready = self._engine.main.mark()
        self._progress.start(pending.job)
        if self._checks:
            pending.await_host(None)

    def _start_on_device(
        self, exchange: Exchange, addresses: Sequence[Address], pending: Pending
    ) -> None:
        engine = self._engine
        self._agree(pending)
        with engine.lock:
            is_alone = exchange.blocks_all and all(each.job.is_done for each in self._pending)
            queue = engine.main if is_alone else self._queue
            if not is_alone:
                queue.wait_for(engine.main.mark())
            with queue.foreign() as stream:
                exchange(stream, addresses)
            pending.job.on_device = queue.mark()

    def _stage(self, exchange: Exchange, addresses: Sequence[Address], pending: Pending) -> None:
        """Copies the sources to the host. The targets go back when something needs them."""
        engine, sizes = self._engine, exchange.sizes
        offsets, end = [], 0
        for number, operation in enumerate(exchange.operations):
            in_place = operation.name in ("all_reduce", "broadcast", "send", "recv")
            after_source = round_up(end + sizes[2 * number], _ALIGNMENT)
            offsets += [end, end if in_place else after_source]
            end = (
                after_source
                if in_place
                else round_up(after_source + sizes[2 * number + 1], _ALIGNMENT)
            )
        pending.staging = staging = engine.take_staging(max(end, 1))
        types = [operation.dtype for operation in exchange.operations for _ in range(2)]
        arrays: dict[tuple[int, int, Any], Any] = {
            (at, n, dtype): np.ndarray(n // dtype.itemsize, dtype, staging.host, at)
            for at, n, dtype in zip(offsets, sizes, types, strict=True)
        }
        flat = [arrays[key] for key in zip(offsets, sizes, types, strict=True)]
        pending.job.arrays = list(zip(flat[::2], flat[1::2], strict=True))
        parts = [
            part
            for part in zip(addresses, offsets, sizes, exchange.accesses, strict=True)
            if part[2]
        ]
        pending.uploads = [(address, at, n) for address, at, n, access in parts if access.writes]
        with engine.lock:
            for address, at, nbytes, access in parts:
                if access.reads:
                    engine.main.run(Op(CommandKind.READ, nbytes, [(staging, at), address]))
                    pending.job.ready = engine.main.mark()

    def _track(self, pending: Pending) -> None:
        with self._engine.lock:
            self._engine.detached.append(pending)
        self._pending.append(pending)
        while self._pending[0] is not pending and (
            self._pending[0].job.is_done or len(self._pending) > _MOST_PENDING
        ):
            self._pending[0].await_end(None)
            self._pending.popleft().settle()

    def sync(self) -> None:
        """Puts every operation so far before all later work."""
        for pending in list(self._pending):
            pending.await_host(None)
            pending.settle()
        while self._pending and self._pending[0].job.is_done:
            self._pending.popleft()
        self.require_usable("sync_collective")

    def close(self) -> None:
        if self._is_closed:
            return
        try:
            if self._progress.error is None:
                self.sync()
                for pending in self._pending:
                    pending.await_end(None)
        finally:
            self._is_closed = True
            self._pending.clear()
            self._progress.close()
