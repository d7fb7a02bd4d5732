"""Lists CUDA devices."""

from __future__ import annotations

import uuid
from dataclasses import replace
from functools import partial
from typing import Any

from cuda.bindings import driver as cu

from seamline.backends.base import Adapter, Framework
from seamline.backends.cuda.api import Context, attribute, call
from seamline.backends.cuda.backend import CudaBackend
from seamline.backends.cuda.foreign import LEGACY_STREAM, PER_THREAD_STREAM, Stream
from seamline.errors import NoDeviceError
from seamline.location import bad_argument

_OLDEST_DRIVER = 13000


def describe(device: Any) -> Adapter:
    version = call(cu.cuDriverGetVersion)
    domain, bus, slot = (
        attribute(device, f"PCI_{part}_ID") for part in ("DOMAIN", "BUS", "DEVICE")
    )
    major, minor = (attribute(device, f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
    return Adapter(
        framework=Framework.CUDA,
        name=call(cu.cuDeviceGetName, 256, device).partition(b"\0")[0].decode(),
        vendor="NVIDIA",
        driver=f"CUDA {version // 1000}.{version % 1000 // 10}",
        is_gpu=True,
        memory=call(cu.cuDeviceTotalMem, device),
        compute_units=attribute(device, "MULTIPROCESSOR_COUNT"),
        compute_capability=(major, minor),
        pci_id=f"{domain:04x}:{bus:02x}:{slot:02x}.0",
        uuid=str(uuid.UUID(bytes=bytes(call(cu.cuDeviceGetUuid, device).bytes))),
        open=partial(CudaBackend, device, f"sm_{major}{minor}"),
    )


def adapters() -> list[Adapter]:
    try:
        call(cu.cuInit, 0)
        version, count = call(cu.cuDriverGetVersion), call(cu.cuDeviceGetCount)
    except RuntimeError as error:  # also what the bindings raise when there is no driver at all
        reason = str(error) if "cuInit" in str(error) else "libcuda.so.1 was not found"
        raise NoDeviceError(f"{reason}; it takes an NVIDIA GPU and driver 580 or newer") from None
    if version < _OLDEST_DRIVER:
        raise NoDeviceError(f"the driver has CUDA {version // 1000}; install driver 580 or newer")
    if not count:
        raise NoDeviceError("the driver lists no GPU; check CUDA_VISIBLE_DEVICES")
    return [describe(call(cu.cuDeviceGet, ordinal)) for ordinal in range(count)]


def adopt(handle: int, stream: Any) -> Adapter:
    adapters()  # initialises the driver, or says why not
    status, context = cu.cuStreamGetCtx(handle or LEGACY_STREAM)
    if status and handle > PER_THREAD_STREAM:
        raise bad_argument("device", f"{stream!r} is not a live CUDA stream: {status.name}")
    if status:  # a default stream, on a thread that has no context yet
        context = call(cu.cuDevicePrimaryCtxRetain, call(cu.cuDeviceGet, 0))
    with Context(None, context):
        device = call(cu.cuCtxGetDevice)
    adapter = describe(device)
    opener = partial(adapter.open, context)  # type: ignore[call-arg]
    return replace(adapter, open=opener, adopted=Stream(handle or LEGACY_STREAM, stream))
