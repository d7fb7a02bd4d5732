"""Loads each framework on first use, and remembers why one is unusable."""

from __future__ import annotations

import functools
import importlib
from typing import NamedTuple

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
