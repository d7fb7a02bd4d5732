"""Bare OpenCL launches and NVRTC builds, to try generated text without the rest of Seamline."""

import functools

import numpy as np
import pytest

from seamline.kernels.analysis import analyze
from seamline.kernels.translate import MACROS, nvrtc_options, to_cuda


@functools.cache
def _context_and_queue():
    cl = pytest.importorskip("pyopencl")
    for platform in cl.get_platforms():
        for device in platform.get_devices():
            context = cl.Context([device])
            try:
                cl.Program(context, "kernel void probe(void) {}").build()
            except cl.Error:
                continue
            return context, cl.CommandQueue(context)
    pytest.skip("no OpenCL device can build a kernel")


def plain_queue():
    return _context_and_queue()[1]


class OpenCL:
    def __init__(self, text, options=()):
        self.cl = pytest.importorskip("pyopencl")
        self.context, self.queue = _context_and_queue()
        self.program = self.cl.Program(self.context, text).build(["-w", *options])

    def run(self, name, *arguments, size, group=None):
        """Launch a kernel. Arrays among the arguments are copied in, and back out."""
        cl = self.cl
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        values = [
            cl.Buffer(self.context, flags, hostbuf=x) if isinstance(x, np.ndarray) else x
            for x in arguments
        ]
        cl.Kernel(self.program, name)(self.queue, (size,), group and (group,), *values)
        for argument, value in zip(arguments, values, strict=True):
            if isinstance(argument, np.ndarray):
                cl.enqueue_copy(self.queue, argument, value)


def compile_to_ptx(source):
    from seamline.backends.cuda import compiler

    text = to_cuda(source, analyze(source, MACROS)).encode()
    return compiler.run(text, source.name, "compute_75", nvrtc_options(source)).ptx.encode()
