"""Loads each framework on first use, and remembers why one is unusable."""

from __future__ import annotations

import functools
import importlib
from typing import Any, NamedTuple

from seamline.backends.base import Adapter, Framework
from seamline.errors import NoDeviceError

_INSTALL = {
    Framework.CUDA: "install the 'cuda' extra: pip install 'seamline[cuda]'",
    Framework.OPENCL: "install the 'cpu' extra: pip install 'seamline[cpu]'",
}


class Discovery(NamedTuple):
    adapters: tuple[Adapter, ...]
    problem: str | None = None  # why there are none, and what to install


@functools.cache
def discover(framework: Framework) -> Discovery:
    try:
        module = importlib.import_module(f"seamline.backends.{framework.value}.adapters")
        return Discovery(tuple(module.adapters()))
    except (ImportError, AttributeError) as error:  # the latter from a half-removed package
        return Discovery((), f"{error}; {_INSTALL[framework]}")
    except NoDeviceError as error:
        return Discovery((), str(error))


def adoption(which: Any) -> tuple[Framework, int, Any] | None:
    """If it is another library's queue or stream: its framework, its handle, and itself."""
    if type(which).__name__ == "CommandQueue" and hasattr(which, "int_ptr"):
        return Framework.OPENCL, which.int_ptr, which
    if hasattr(which, "__cuda_stream__"):
        return Framework.CUDA, which.__cuda_stream__()[1], which
    if "stream" in type(which).__name__.lower():  # from before that protocol
        handle = getattr(which, "cuda_stream", getattr(which, "ptr", which))
        return (Framework.CUDA, int(handle), which) if hasattr(handle, "__int__") else None
    return None


def adopt(framework: Framework, handle: int, foreign: Any) -> Adapter:
    module = importlib.import_module(f"seamline.backends.{framework.value}.adapters")
    adapter: Adapter = module.adopt(handle, foreign)
    return adapter
