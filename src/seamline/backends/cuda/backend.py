"""An open CUDA device."""

from __future__ import annotations

import ctypes
from functools import partial
from typing import Any

import numpy as np
from cuda.bindings import driver as cu

from seamline.backends.base import Backend, Function, Memory, Module, Queue
from seamline.backends.cuda import compiler
from seamline.backends.cuda.api import Context, call
from seamline.backends.cuda.kernels import CudaFunction
from seamline.backends.cuda.marks import EventPool
from seamline.backends.cuda.queue import CudaQueue
from seamline.errors import OutOfMemory
from seamline.kernels import translate
from seamline.kernels.analysis import analyze
from seamline.kernels.source import Source


class CudaBackend(Backend):
    fill_sizes = frozenset((1, 2, 4))

    def __init__(self, device: Any, architecture: str) -> None:
        compiler.version()
        self.context = Context(device)
        self._architecture = architecture
        self._events = EventPool(self.context)

    def queue(self) -> Queue:
        return CudaQueue(self._events)

    def allocate(self, nbytes: int) -> Memory:
        if nbytes >> 63:
            raise OutOfMemory("that is more than a pointer can span")
        with self.context:
            return Memory(int(call(cu.cuMemAlloc, nbytes)), nbytes)

    def allocate_pinned(self, nbytes: int) -> Memory:
        with self.context:
            address = int(call(cu.cuMemHostAlloc, nbytes, cu.CU_MEMHOSTALLOC_DEVICEMAP))
        host = np.ctypeslib.as_array((ctypes.c_uint8 * nbytes).from_address(address))
        return Memory(address, nbytes, host)

    def free(self, memory: Memory) -> None:
        with self.context:
            call(cu.cuMemFree if memory.host is None else cu.cuMemFreeHost, memory.handle)
        memory.handle = memory.host = None

    def compile(self, source: Source) -> Module:
        analysis = analyze(source, translate.MACROS)
        text = translate.to_cuda(source, analysis)
        image = compiler.to_cubin(
            text, source.name, self._architecture, translate.nvrtc_options(source)
        )
        with self.context:
            module = call(cu.cuModuleLoadData, image)
            functions: dict[str, Function] = {}
            for name, signature in analysis.signatures.items():
                handle = call(cu.cuModuleGetFunction, module, translate.cuda_symbol(name).encode())
                functions[name] = CudaFunction(
                    handle, self.context.device, signature, portable=True
                )
        return Module(functions, partial(self._unload, module))

    def _unload(self, module: Any) -> None:
        with self.context:
            call(cu.cuModuleUnload, module)
