"""How OpenCL memory is got on a GPU, tried on whatever device there is."""

import dataclasses

import pytest
from support import contents, ramp

import seamline as sl


def test_allocation_and_page_locking_as_on_a_gpu(opencl):
    cl = pytest.importorskip("pyopencl")
    dev = sl.device(cl.CommandQueue(cl.Context([opencl._engine.backend.device])))
    backend = dev._engine.backend
    backend.traits = dataclasses.replace(backend.traits, is_cpu=False)
    x, pinned = dev.array(ramp(4)), dev.pinned(4, "f4")
    x.read(out=pinned)
    x[:2].write(pinned[2:], copy=False)
    assert contents(x) == [2, 3, 2, 3]
    assert not x._storage.memory.handle.flags & cl.mem_flags.ALLOC_HOST_PTR
