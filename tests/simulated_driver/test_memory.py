import numpy as np
import pytest
import simulator
from cuda.bindings import driver as cu
from simulated_driver.harness import POISON, kernel, ok, status

FAULTY = """
extern "C" __global__ void poke(int* data, int index) { data[index] = 1; }
extern "C" __global__ void widen(float4* data) { data[0] = data[1]; }
"""


def test_fresh_memory_is_poisoned(gpu):
    address = gpu.alloc(16)
    assert gpu.read(address, 4) == [POISON] * 4
    assert np.isnan(gpu.read(address, 2, np.float64)).all()


def test_memsets_fill_their_elements_and_rows(gpu):
    address = gpu.array([0] * 8, np.uint16)
    ok(cu.cuMemsetD2D16Async(address, 4, 7, 1, 2, gpu.stream))
    ok(cu.cuMemsetD8Async(address + 8, 1, 2, gpu.stream))
    ok(cu.cuMemsetD32Async(address + 12, 0x30002, 1, gpu.stream))
    assert gpu.read(address, 8, np.uint16) == [7, 0, 7, 0, 0x101, 0, 2, 3]


def test_transfers_outside_an_allocation_are_refused(gpu):
    small, large, freed = gpu.alloc(8), gpu.alloc(16), gpu.alloc(16)
    ok(cu.cuMemFree(freed))
    results = [
        cu.cuMemcpyDtoDAsync(small, large, 16, gpu.stream),
        cu.cuMemcpyAsync(large, freed, 16, gpu.stream),
        cu.cuMemsetD32Async(small, 0, 3, gpu.stream),
        cu.cuMemsetD32Async(large + 2, 0, 1, gpu.stream),
        cu.cuMemFree(freed),
        cu.cuMemFree(large + 4),
        cu.cuMemAlloc(0),
    ]
    assert {status(result) for result in results} == {"INVALID_VALUE"}
    assert gpu.sync() == "SUCCESS"


def test_an_overlapping_copy_spoils_the_overlap(gpu):
    address = gpu.array([1, 2, 3])
    ok(cu.cuMemcpyDtoDAsync(address + 4, address, 8, gpu.stream))
    assert gpu.read(address, 3) == [1, POISON, 2]


@pytest.mark.parametrize(
    "use",
    [
        lambda gpu, address: gpu.launch("append", address, 1),
        lambda gpu, address: ok(cu.cuMemsetD8Async(address, 0, 4, gpu.stream)),
        lambda gpu, address: ok(cu.cuMemcpyAsync(gpu.alloc(4), address, 4, gpu.stream)),
    ],
    ids=["kernel", "memset", "copy"],
)
def test_freeing_memory_under_queued_work_is_a_sticky_error(gpu, use, capfd):
    address = gpu.alloc(4)
    use(gpu, address)
    ok(cu.cuMemFree(address))
    assert gpu.sync() == status(cu.cuMemAlloc(4)) == "ILLEGAL_ADDRESS"
    assert "was freed" in capfd.readouterr().err
    simulator.clear_sticky_error()
    assert gpu.read(gpu.array([1])) == [1]


def test_a_kernel_that_overruns_faults_and_later_work_is_skipped(gpu):
    number = gpu.pinned()
    gpu.launch(kernel("poke", FAULTY), gpu.alloc(256), 64)
    gpu.launch("append", number.ctypes.data, 1)
    assert (gpu.sync(), number[0]) == ("ILLEGAL_ADDRESS", 0)


def test_a_misaligned_vector_faults(gpu):
    gpu.launch(kernel("widen", FAULTY), gpu.alloc(64) + 4)
    assert gpu.sync() == "MISALIGNED_ADDRESS"


def test_a_kernel_cannot_use_pageable_memory(gpu):
    host = np.zeros(1, np.int32)
    gpu.launch("append", host.ctypes.data, 1)
    assert gpu.sync() == "ILLEGAL_ADDRESS"


def test_the_memory_limit_counts_what_is_in_use(gpu):
    available, total = ok(cu.cuMemGetInfo())
    simulator.set_memory_limit(total - available + 1000)
    first = gpu.alloc(600)
    assert status(cu.cuMemAlloc(600)) == "OUT_OF_MEMORY"
    ok(cu.cuMemFree(first))
    assert ok(cu.cuMemGetInfo())[0] == 1000


def test_stream_ordered_memory_lives_between_its_allocation_and_its_free(gpu):
    address, result = int(ok(cu.cuMemAllocAsync(4, gpu.stream))), gpu.alloc(4)
    ok(cu.cuMemsetD32Async(address, 8, 1, gpu.stream))
    gpu.launch("move", result, address)
    ok(cu.cuMemFreeAsync(address, gpu.stream))
    assert gpu.read(result) == [8]
    gpu.launch("move", result, address)
    assert gpu.sync() == "ILLEGAL_ADDRESS"


def test_pointer_attributes_tell_the_kinds_of_memory_apart(gpu):
    attribute = cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE
    host = np.zeros(4)
    assert ok(cu.cuPointerGetAttribute(attribute, gpu.alloc(8) + 4)) == 2
    assert ok(cu.cuPointerGetAttribute(attribute, gpu.pinned().ctypes.data)) == 1
    assert status(cu.cuPointerGetAttribute(attribute, host.ctypes.data)) == "INVALID_VALUE"
    ok(cu.cuMemHostRegister(host.ctypes.data, host.nbytes, 0))
    assert ok(cu.cuPointerGetAttribute(attribute, host.ctypes.data)) == 1
    ok(cu.cuMemHostUnregister(host.ctypes.data))
