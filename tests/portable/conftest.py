import pytest

import seamline as sl
from seamline.runtime.selection import refusal


@pytest.fixture(scope="session")
def pocl():
    """The reference that CUDA is compared with. One version will do, since compiling is slow."""
    for device in sl.devices():
        is_opencl = device.framework is sl.Framework.OPENCL
        if is_opencl and refusal(device) is None:
            return device
    pytest.skip("needs an OpenCL driver to compare with")
