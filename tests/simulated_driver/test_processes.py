"""The simulator as a whole: finding it, controlling it, and using it from other processes."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import simulator
from cuda.bindings import driver as cu
from simulated_driver.harness import ok, status

BUILD_IN_CHILD = """
import sys
from cuda.bindings import nvrtc
source = b'extern "C" __global__ void put(int* out) { *out = %s; }' % sys.argv[1].encode()
_, program = nvrtc.nvrtcCreateProgram(source, b"child.cu", 0, [], [])
nvrtc.nvrtcCompileProgram(program, 1, [b"-arch=sm_90"])
image = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
nvrtc.nvrtcGetCUBIN(program, image)
sys.stdout.buffer.write(image)
"""

LIFE_OF_A_CHILD = """
import os
from cuda.bindings import driver as cu
def report(result): print(result[0].name, flush=True)
report(cu.cuDeviceGetCount())
cu.cuInit(0)
cu.cuCtxSetCurrent(cu.cuDevicePrimaryCtxRetain(0)[1])
report(cu.cuMemAlloc(4))
if os.fork() == 0:
    report(cu.cuMemAlloc(4))
    os._exit(0)
os.wait()
cu.cuDevicePrimaryCtxRelease(0)
report(cu.cuMemAlloc(4))
"""


def test_the_device_says_what_it_is(gpu):
    major = cu.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
    assert b"Simulated" in ok(cu.cuDeviceGetName(64, 0))
    assert ok(cu.cuDeviceGetAttribute(major, 0)) == 9
    assert status(cu.cuDeviceGet(1)) == "INVALID_DEVICE"
    assert ok(cu.cuGetErrorName(cu.CUresult(700))) == b"CUDA_ERROR_ILLEGAL_ADDRESS"
    assert ok(cu.cuGetErrorString(cu.CUresult(2))) == b"out of memory"


def test_a_function_is_looked_up_by_version(gpu):
    def address(name, version):
        return ok(cu.cuGetProcAddress(name, version, 0))[0]

    assert address(b"cuCtxSynchronize", 12000) != address(b"cuCtxSynchronize", 13000)
    assert not address(b"cuGraphAddNode", 11000)
    assert status(cu.cuGetProcAddress(b"cuInit", 99000, 0)) == "INVALID_VALUE"


def test_each_thread_needs_the_context_made_current(gpu):
    with ThreadPoolExecutor(1) as pool:
        assert status(pool.submit(cu.cuMemAlloc, 4).result()) == "INVALID_CONTEXT"
    assert "context" in simulator.last_refusal()


def test_threads_may_share_the_driver(gpu):
    def work(stream, number):
        ok(cu.cuCtxSetCurrent(gpu.context))
        for _ in range(9):
            gpu.launch("append", number, 1, stream=stream)
            ok(cu.cuStreamSynchronize(stream))

    numbers = [gpu.array([0]) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [gpu.new_stream() for _ in numbers], numbers))
    assert [gpu.read(number) for number in numbers] == [[111111111]] * 4


def test_calls_and_objects_are_counted(gpu):
    before = simulator.live_objects()
    simulator.reset_calls()
    gpu.alloc(4), gpu.alloc(4), gpu.event()
    assert simulator.calls() == {"cuMemAlloc": 2, "cuEventCreate": 1}
    gained = {kind: count - before[kind] for kind, count in simulator.live_objects().items()}
    assert {k: v for k, v in gained.items() if v} == {"device_allocations": 2, "events": 1}


def test_an_injected_failure_strikes_once(gpu):
    simulator.fail_call("cuMemGetInfo", after=1, status=cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY)
    assert [status(cu.cuMemGetInfo()) for _ in range(3)] == ["SUCCESS", "OUT_OF_MEMORY", "SUCCESS"]
    with pytest.raises(ValueError, match="cuNothing"):
        simulator.fail_call("cuNothing")


def test_an_image_built_by_another_process_loads(gpu):
    command = [sys.executable, "-c", BUILD_IN_CHILD, "77"]
    image = subprocess.run(command, capture_output=True, check=True).stdout
    module, out = gpu.own(cu.cuModuleLoadData(image), cu.cuModuleUnload), gpu.alloc(4)
    gpu.launch(ok(cu.cuModuleGetFunction(module, b"put")), out)
    assert gpu.read(out) == [77]


def test_the_driver_works_only_between_init_and_release_and_not_after_a_fork(gpu, monkeypatch):
    for variable in ("LD_LIBRARY_PATH", "PYTHONPATH"):
        monkeypatch.delenv(variable)
    runner = Path(simulator.__file__).with_name("run.py")
    command = [sys.executable, runner, sys.executable, "-c", LIFE_OF_A_CHILD]
    assert subprocess.run(command, capture_output=True, text=True).stdout.split() == [
        "CUDA_ERROR_NOT_INITIALIZED",
        "CUDA_SUCCESS",
        "CUDA_ERROR_NOT_INITIALIZED",
        "CUDA_ERROR_CONTEXT_IS_DESTROYED",
    ]
