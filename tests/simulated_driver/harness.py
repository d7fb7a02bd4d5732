"""Short ways to say common things in raw cuda-bindings."""

import contextlib
import ctypes
import functools

import numpy as np
import simulator
from cuda.bindings import driver as cu
from cuda.bindings import nvrtc

POISON = 0x7FF7A5A5

BASIC_KERNELS = """
extern "C" __global__ void append(int* number, int digit) { *number = *number * 10 + digit; }
extern "C" __global__ void move(int* to, const int* from) { *to = *from; }
extern "C" __device__ __cudart_builtin__ void cudaGraphSetConditional(unsigned long long, unsigned);
extern "C" __global__ void choose(unsigned long long handle, int value) {
    cudaGraphSetConditional(handle, value);
}
extern "C" __global__ void count_down(unsigned long long handle, int* left) {
    cudaGraphSetConditional(handle, --*left > 0);
}
"""


def ok(result):
    """The outputs of a call that must succeed."""
    status, *outputs = result
    assert status == 0, f"{status!r}: {simulator.last_refusal()}"
    return outputs[0] if len(outputs) == 1 else outputs


def status(result) -> str:
    return result[0].name.removeprefix("CUDA_").removeprefix("ERROR_")


def filled(struct, **fields):
    for name, value in fields.items():
        setattr(struct, name, value)
    return struct


def compile_image(source, *options, kind="CUBIN", headers=None, names=()):
    """An image, and the lowered form of each of `names`."""
    headers = {name.encode(): text.encode() for name, text in (headers or {}).items()}
    program = ok(
        nvrtc.nvrtcCreateProgram(
            source.encode(), b"test.cu", len(headers), list(headers.values()), list(headers)
        )
    )
    for name in names:
        ok(nvrtc.nvrtcAddNameExpression(program, name.encode()))
    flags = [option.encode() for option in options or ["-arch=sm_90"]]
    (outcome,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
    log = bytearray(ok(nvrtc.nvrtcGetProgramLogSize(program)))
    nvrtc.nvrtcGetProgramLog(program, log)
    assert outcome == 0, log.decode()
    image = bytearray(ok(getattr(nvrtc, f"nvrtcGet{kind}Size")(program)))
    ok(getattr(nvrtc, f"nvrtcGet{kind}")(program, image))
    lowered = [ok(nvrtc.nvrtcGetLoweredName(program, name.encode())) for name in names]
    ok(nvrtc.nvrtcDestroyProgram(program))
    return bytes(image), lowered


@functools.cache
def kernel(name, source=BASIC_KERNELS):
    return ok(cu.cuModuleGetFunction(_module(source), name.encode()))


@functools.cache
def _module(source):
    return ok(cu.cuModuleLoadData(compile_image(source)[0]))


def pack(arguments):
    """Kernel arguments for the bindings. An int is an address if it is too large for an int."""
    values = [
        (ctypes.c_int(a) if a < 2**31 else ctypes.c_uint64(a)) if isinstance(a, int) else a
        for a in arguments
    ]
    return tuple(each.value for each in values), tuple(map(type, values))


def kernel_node(name, *arguments):
    ones = {f"{what}Dim{axis}": 1 for what in ("grid", "block") for axis in "XYZ"}
    return filled(
        cu.CUDA_KERNEL_NODE_PARAMS(), func=kernel(name), kernelParams=pack(arguments), **ones
    )


def copy_node(target, source, nbytes=4):
    unified = cu.CUmemorytype.CU_MEMORYTYPE_UNIFIED
    ends = {"dstDevice": target, "dstMemoryType": unified}
    ends |= {"srcDevice": source, "srcMemoryType": unified}
    return filled(cu.CUDA_MEMCPY3D(), WidthInBytes=nbytes, Height=1, Depth=1, **ends)


def fill_node(address, value, count=1, element_size=4):
    fields = {"dst": address, "value": value, "elementSize": element_size, "width": count}
    return filled(cu.CUDA_MEMSET_NODE_PARAMS(), height=1, **fields)


class Graph:
    def __init__(self, handle):
        self.handle = handle

    def try_add(self, kind, *parameters, after=()):
        add = getattr(cu, f"cuGraphAdd{kind}Node")
        return add(self.handle, list(after), len(after), *parameters)

    def add(self, kind, *parameters, after=()):
        return ok(self.try_add(kind, *parameters, after=after))

    def launch(self, name, *arguments, after=()):
        return self.add("Kernel", kernel_node(name, *arguments), after=after)

    def try_add_generic(self, parameters, after=()):
        return cu.cuGraphAddNode(self.handle, list(after), None, len(after), parameters)

    def nodes(self):
        _, count = ok(cu.cuGraphGetNodes(self.handle, 0))
        return ok(cu.cuGraphGetNodes(self.handle, count))[0]


class Gpu:
    """Makes objects for one test, and destroys those that the test has not."""

    def __init__(self, context):
        self.context = context
        self._cleanup = contextlib.ExitStack()
        self.stream = self.new_stream()

    def close(self):
        cu.cuCtxSynchronize()
        simulator.clear_sticky_error()
        self._cleanup.close()

    def own(self, result, destroy):
        handle = ok(result)
        self._cleanup.callback(destroy, handle)
        return handle

    def new_stream(self, flags=cu.CUstream_flags.CU_STREAM_NON_BLOCKING):
        return self.own(cu.cuStreamCreate(flags), cu.cuStreamDestroy)

    def event(self, flags=0):
        return self.own(cu.cuEventCreate(flags), cu.cuEventDestroy)

    def graph(self):
        return Graph(self.own(cu.cuGraphCreate(0), cu.cuGraphDestroy))

    def instantiate(self, graph, flags=0):
        return self.own(cu.cuGraphInstantiate(graph.handle, flags), cu.cuGraphExecDestroy)

    def alloc(self, nbytes):
        return int(self.own(cu.cuMemAlloc(nbytes), cu.cuMemFree))

    def array(self, values, dtype=np.int32):
        host = np.array(values, dtype)
        address = self.alloc(host.nbytes)
        ok(cu.cuMemcpyHtoD(address, host, host.nbytes))
        return address

    def pinned(self, count=1):
        address = self.own(cu.cuMemHostAlloc(4 * count, 0), cu.cuMemFreeHost)
        array = np.ctypeslib.as_array((ctypes.c_int32 * count).from_address(address))
        array[:] = 0
        return array

    def read(self, address, count=1, dtype=np.int32):
        host = np.empty(count, dtype)
        ok(cu.cuMemcpyDtoHAsync(host, address, host.nbytes, self.stream))
        return host.tolist()

    def try_launch(self, function, *arguments, grid=1, block=1, shared=0, stream=None):
        grid, block = ((*np.atleast_1d(size).tolist(), 1, 1)[:3] for size in (grid, block))
        function = kernel(function) if isinstance(function, str) else function
        stream = self.stream if stream is None else stream
        return cu.cuLaunchKernel(function, *grid, *block, shared, stream, pack(arguments), 0)

    def launch(self, function, *arguments, **options):
        ok(self.try_launch(function, *arguments, **options))

    def replay(self, executable):
        ok(cu.cuGraphLaunch(executable, self.stream))

    def sync(self):
        return status(cu.cuStreamSynchronize(self.stream))


def outcomes(experiment, seeds=40):
    """All that an experiment returns, over many orders of execution."""
    found = set()
    for seed in range(seeds):
        simulator.reseed(seed)
        found.add(experiment())
    return found
