import pytest
import simulator
from cuda.bindings import driver as cu
from simulated_driver.harness import Gpu, ok


@pytest.fixture(scope="session")
def context():
    if not simulator.is_installed() and simulator.real_driver_present():
        pytest.skip("these tests are of the simulator, and a real GPU is in use")
    simulator.install()
    ok(cu.cuInit(0))
    return ok(cu.cuDevicePrimaryCtxRetain(0))


@pytest.fixture
def gpu(context):
    """A stream in the current context. The simulator is left as other tests expect to find it."""
    ok(cu.cuCtxPushCurrent(context))
    simulator.reseed(0)
    gpu = Gpu(context)
    yield gpu
    simulator.clear_sticky_error()
    simulator.cancel_failures()
    simulator.drop_edge(None)
    simulator.set_memory_limit(None)
    gpu.close()
    ok(cu.cuCtxPopCurrent())
