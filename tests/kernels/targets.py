"""Bare OpenCL and CUDA launches, to run generated text without the rest of Seamline."""

import functools

import numpy as np
import pytest

from seamline.kernels.analysis import analyze
from seamline.kernels.signature import ParameterKind
from seamline.kernels.translate import MACROS, cuda_symbol, nvrtc_options, to_cuda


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


def _ok(result):
    status, *values = result
    assert int(status) == 0, status
    return values[0] if values else None


def compile_to_ptx(source):
    from seamline.backends.cuda import compiler

    text = to_cuda(source, analyze(source, MACROS)).encode()
    return compiler.run(text, source.name, "compute_75", nvrtc_options(source)).ptx.encode()


@functools.cache
def _cuda_context():
    import simulator
    from cuda.bindings import driver

    if not simulator.real_driver_present():
        simulator.install()
    _ok(driver.cuInit(0))
    return _ok(driver.cuDevicePrimaryCtxRetain(0))


class Cuda:
    def __init__(self, source):
        from cuda.bindings import driver

        self.cu = driver
        self.signatures = analyze(source, MACROS).signatures
        _ok(driver.cuCtxSetCurrent(_cuda_context()))
        self.module = _ok(driver.cuModuleLoadData(compile_to_ptx(source)))

    def run(self, name, *arguments, size, group):
        """As on OpenCL, but a local pointer is given as its size, and the grid may be padded."""
        cu, values, copies, shared = self.cu, [], [], 0
        _ok(cu.cuCtxSetCurrent(_cuda_context()))
        for argument, parameter in zip(arguments, self.signatures[name].parameters, strict=True):
            if parameter.kind is ParameterKind.POINTER:
                address = _ok(cu.cuMemAlloc(argument.nbytes))
                _ok(cu.cuMemcpyHtoD(address, argument, argument.nbytes))
                copies.append((argument, address))
                values.append(np.array(int(address), np.uint64))
            elif parameter.kind is ParameterKind.LOCAL:
                values.append(np.array(shared, np.uint32))
                shared += -(-argument // 128) * 128
            else:
                values.append(np.array(argument))
        values.append(np.array([size, 1, 1, 1], np.uint64))

        function = _ok(cu.cuModuleGetFunction(self.module, cuda_symbol(name).encode()))
        pointers = np.array([value.ctypes.data for value in values], np.uint64)
        shape = (-(-size // group), 1, 1, group, 1, 1)
        _ok(cu.cuLaunchKernel(function, *shape, shared, 0, pointers.ctypes.data, 0))
        _ok(cu.cuCtxSynchronize())
        for array, address in copies:
            _ok(cu.cuMemcpyDtoH(array, address, array.nbytes))
            _ok(cu.cuMemFree(address))
