import ctypes
import re

import numpy as np
import pytest
from cuda.bindings import driver as cu
from simulated_driver.harness import POISON, compile_image, kernel, ok, outcomes, status

SOURCE = r"""
#define KERNEL extern "C" __global__ void
KERNEL sum(int* totals, const int* values) {
    __shared__ int partial[256];
    int t = threadIdx.x;
    partial[t] = values[blockIdx.x * blockDim.x + t];
    for (int step = blockDim.x / 2; step; step /= 2) {
        __syncthreads();
        if (t < step) partial[t] += partial[t + step];
    }
    if (t == 0) totals[blockIdx.x] = partial[0];
}
extern __shared__ __align__(16) int same_tile[];
KERNEL mirror(int* out, int wait) {
    extern __shared__ int tile[];
    same_tile[threadIdx.x] = threadIdx.x;
    if (wait) __syncthreads();
    out[threadIdx.x] = tile[blockDim.x - 1 - threadIdx.x];
}
KERNEL unwritten(int* out) {
    __shared__ int cells[2];
    cells[threadIdx.x] = 1;
    out[blockIdx.x] = cells[out[2]];
}
KERNEL warps(int* out) {
    int t = threadIdx.x, total = t;
    for (int step = 16; step; step /= 2) total += __shfl_down_sync(~0u, total, step);
    total = __shfl_sync(~0u, total, 0);
    int odd = __popc(__ballot_sync(~0u, t % 2)), half = 0;
    if (t % 32 < 16) half = __shfl_xor_sync(0xFFFF, t, 1);
    reinterpret_cast<int4*>(out)[t] = make_int4(total, odd, half, __syncthreads_count(t < 5));
}
KERNEL count(int* out) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    int z = blockIdx.z * blockDim.z + threadIdx.z;
    atomicAdd(out + x + gridDim.x * blockDim.x * (y + gridDim.y * blockDim.y * z), 1);
}
KERNEL block_order(int* number) { *number = *number * 10 + blockIdx.x + 1; }
KERNEL __launch_bounds__(64) bounded(int* out) { *out = 1; }
struct Pair { char tag; double weight; };
KERNEL mixed(double* out, char c, Pair pair, float4 v) { *out = c + pair.tag + pair.weight + v.w; }
__constant__ int primes[3] = {2, 3, 5};
__device__ int visits;
KERNEL visit(int* out) { *out = primes[visits++]; }
KERNEL speak(int number) { printf("number %d\n", number); assert(number > 0); }
"""

# Expressions over variables that the compiler cannot fold, and what a GPU gives for each.
INTRINSICS = {
    "__clz(one) + __clz(0) + __popc(7 * one) + __ffs(8 * one)": 31 + 32 + 3 + 4,
    "__umulhi(0x80000000u, 6 * one) + __umul64hi(1ull << 63, 8 * one)": 3 + 4,
    "__brev(one) >> 28": 8,
    "__byte_perm(0x33221100, 0x77665544, 0x0051 * one)": 0x5511,
    "__float_as_int(unit)": 0x3F800000,
    "__int2float_rz(0x7FFFFFFF * one)": 2**31 - 128,
    "__int2float_ru(16777217 * one)": 16777218,
    "__float2int_rn(2.5f * unit) + __float2int_rd(-0.5f * unit)": 1,
    "__float2int_rz(1e20f * unit)": 2**31 - 1,
    "__float2uint_rz(-unit)": 0,
    "__fadd_ru(unit, 1e-20f)": 1 + 2**-23,
    "__fmaf_rn(4097 * unit, 4097, -16785408)": 1,
    "sizeof(sqrt(unit)) + sizeof(pow(unit, 2.0f)) + sizeof(max(unit, 2.0))": 16,
    "rsqrtf(4 * unit) + sinpif(unit) + cospi(1.0 * one) + min(-one, 2u)": 1.5,
    "alignof(float2) + alignof(float3) + alignof(double2) + alignof(uchar4)": 32,
}


def function(name):
    return kernel(name, SOURCE)


def test_every_thread_of_a_3d_launch_runs_once(gpu):
    counts = gpu.array([0] * 720)
    gpu.launch(function("count"), counts, grid=(3, 2, 5), block=(4, 3, 2))
    assert gpu.read(counts, 720) == [1] * 720


def test_blocks_run_in_many_orders(gpu):
    def experiment():
        number = gpu.array([0])
        gpu.launch(function("block_order"), number, grid=3)
        return gpu.read(number)[0]

    assert outcomes(experiment) == {123, 132, 213, 231, 312, 321}


def test_a_reduction_with_barriers(gpu):
    values, totals = np.arange(1024), gpu.alloc(16)
    gpu.launch(function("sum"), totals, gpu.array(values), grid=4, block=256)
    assert gpu.read(totals, 4) == values.reshape(4, -1).sum(1).tolist()


@pytest.mark.parametrize("size", [1, 1024])
def test_dynamic_shared_memory(gpu, size):
    out = gpu.alloc(4 * size)
    gpu.launch(function("mirror"), out, 1, block=size, shared=4 * size)
    assert gpu.read(out, size) == list(reversed(range(size)))


def test_a_missing_barrier_shows(gpu):
    def experiment():
        out = gpu.alloc(8)
        gpu.launch(function("mirror"), out, 0, block=2, shared=8)
        return tuple(gpu.read(out, 2))

    assert outcomes(experiment) == {(POISON, 0), (1, POISON)}


def test_static_shared_memory_starts_poisoned(gpu):
    out = gpu.array([0, 0, 1])
    gpu.launch(function("unwritten"), out, grid=2)
    assert gpu.read(out, 2) == [POISON, POISON]


def test_shuffles_and_votes(gpu):
    out = gpu.alloc(64 * 16)
    gpu.launch(function("warps"), out, block=64)
    expected = [[496 + t // 32 * 1024, 16, t ^ 1 if t % 32 < 16 else 0, 5] for t in range(64)]
    assert np.reshape(gpu.read(out, 256), (64, 4)).tolist() == expected


def test_intrinsics(gpu):
    body = "".join(f"*out++ = {expression};\n" for expression in INTRINSICS)
    source = f'extern "C" __global__ void all(double* out, int one, float unit) {{ {body} }}'
    out = gpu.alloc(8 * len(INTRINSICS))
    gpu.launch(kernel("all", source), out, 1, ctypes.c_float(1))
    results = gpu.read(out, len(INTRINSICS), np.float64)
    assert dict(zip(INTRINSICS, results, strict=True)) == INTRINSICS


def test_arguments_in_one_buffer_follow_the_compilers_layout(gpu):
    mixed, out = function("mixed"), gpu.alloc(8)
    layout = [tuple(ok(cu.cuFuncGetParamInfo(mixed, index))) for index in range(4)]
    assert layout == [(0, 8), (8, 1), (16, 16), (32, 16)]
    assert status(cu.cuFuncGetParamInfo(mixed, 4)) == "INVALID_VALUE"

    buffer = np.array((out, 1, 2, 0.5, [0, 0, 0, 4]), np.dtype("u8, i8, i8, f8, 4f4"))

    def launch(nbytes):
        size = ctypes.c_size_t(nbytes)
        extra = np.array([1, buffer.ctypes.data, 2, ctypes.addressof(size), 0], np.uint64)
        return cu.cuLaunchKernel(mixed, 1, 1, 1, 1, 1, 1, 0, gpu.stream, 0, extra.ctypes.data)

    assert [status(launch(nbytes)) for nbytes in (40, 48)] == ["INVALID_VALUE", "SUCCESS"]
    assert gpu.read(out, 1, np.float64) == [7.5]


def test_wide_alignments_count_from_the_start_of_the_constant_bank(gpu):
    source = """
    struct alignas(32) Wide { int value; };
    struct alignas(128) Wider { int value; };
    extern "C" __global__ void add(int* out, Wide a, char b, Wider c) { *out = a.value + c.value; }
    """
    add, out = kernel("add", source), gpu.alloc(4)
    offsets = [ok(cu.cuFuncGetParamInfo(add, index))[0] for index in range(4)]
    assert offsets == [0, 16, 48, 112]  # as in the .nv.info section of the CUBIN

    values = [np.array([out], np.uint64), *(np.full(32, n, np.int32) for n in (1, 0, 2))]
    pointers = np.array([value.ctypes.data for value in values], np.uint64)
    ok(cu.cuLaunchKernel(add, 1, 1, 1, 1, 1, 1, 0, gpu.stream, pointers.ctypes.data, 0))
    assert gpu.read(out) == [3]


def test_each_module_has_its_own_variables(gpu):
    image, out = compile_image(SOURCE)[0], gpu.alloc(12)
    first, second = (gpu.own(cu.cuModuleLoadData(image), cu.cuModuleUnload) for _ in range(2))
    for index, module in enumerate([first, first, second]):
        gpu.launch(ok(cu.cuModuleGetFunction(module, b"visit")), out + 4 * index)
    assert gpu.read(out, 3) == [2, 3, 2]
    address, size = ok(cu.cuModuleGetGlobal(first, b"visits"))
    assert (gpu.read(address), size) == ([2], 4)


def test_printf_and_assert(gpu, capfd):
    gpu.launch(function("speak"), -4)
    assert gpu.sync() == "ASSERT"
    ctypes.CDLL(None).fflush(None)
    assert capfd.readouterr().out == "number -4\n"


@pytest.mark.parametrize("kind", ["CUBIN", "PTX"])
def test_templates_includes_and_defines(gpu, tmp_path, kind):
    (tmp_path / "disk.h").write_text("#define FROM_DISK 20\n")
    source = """
    #include <disk.h>
    #include "in/memory.h"
    namespace outer {
    template <class T, int N> __global__ void put(T* out) { *out = N + FROM_DISK + held + DEFINED; }
    }
    __global__ void overloaded(int*) {}
    static __global__ void overloaded(float2*, long) {}
    """
    options = ["-arch=sm_90", f"--include-path={tmp_path}", "-DDEFINED=4000"]
    headers = {"in/memory.h": "constexpr int held = 300;"}
    image, (name,) = compile_image(
        source, *options, kind=kind, headers=headers, names=["outer::put<int, 1>"]
    )
    (tmp_path / "disk.h").unlink()
    module, out = gpu.own(cu.cuModuleLoadData(image), cu.cuModuleUnload), gpu.alloc(4)
    gpu.launch(ok(cu.cuModuleGetFunction(module, name)), out)
    assert gpu.read(out) == [4321]
    listed = ok(cu.cuModuleEnumerateFunctions(ok(cu.cuModuleGetFunctionCount(module)), module))
    assert name in [ok(cu.cuFuncGetName(each)) for each in listed]
    assert status(cu.cuModuleGetFunction(module, b"put")) == "NOT_FOUND"


def test_unusable_images_are_refused(gpu):
    source = 'extern "C" __global__ void nothing() {}'
    ptx = compile_image(source, kind="PTX")[0]
    images = {
        "INVALID_IMAGE": b"neither one thing nor the other",
        "NO_BINARY_FOR_GPU": compile_image(source, "-arch=sm_80")[0],
        "UNSUPPORTED_PTX_VERSION": re.sub(rb"\.version \d+", b".version 99", ptx),
    }
    assert [status(cu.cuModuleLoadData(image)) for image in images.values()] == list(images)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("count", {"block": 1025}),
        ("count", {"block": (32, 33)}),
        ("count", {"block": (1, 1, 65)}),
        ("count", {"grid": 0}),
        ("count", {"grid": (1, 65536)}),
        ("count", {"grid": (1, 1, 65536)}),
        ("count", {"shared": 48 * 1024 + 1}),
        ("bounded", {"block": 65}),
    ],
)
def test_launch_limits(gpu, name, shape):
    assert status(gpu.try_launch(function(name), gpu.alloc(4), **shape)) == "INVALID_VALUE"


def test_large_shared_memory_must_be_asked_for(gpu):
    module = gpu.own(cu.cuModuleLoadData(compile_image(SOURCE)[0]), cu.cuModuleUnload)
    reduction, data = ok(cu.cuModuleGetFunction(module, b"sum")), gpu.array([5])
    dynamic = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    assert ok(cu.cuFuncGetAttribute(dynamic, reduction)) == 47 * 1024
    assert status(cu.cuFuncSetAttribute(reduction, dynamic, 227 * 1024)) == "INVALID_VALUE"
    ok(cu.cuFuncSetAttribute(reduction, dynamic, 226 * 1024))
    gpu.launch(reduction, data, data, shared=226 * 1024)
    assert gpu.read(data) == [5]


def test_inline_ptx_is_refused_at_launch(gpu):
    source = 'extern "C" __global__ void lane(int* p) { asm("mov.u32 %0, %%laneid;" : "=r"(*p)); }'
    assert status(gpu.try_launch(kernel("lane", source), gpu.alloc(4))) == "NOT_SUPPORTED"
