import importlib.util

import pytest
from support import selecting

import seamline as sl
from seamline.runtime.selection import refusal


@pytest.fixture(params=["opencl", "cuda-mpi", "cuda-nccl"])
def route(request):
    """The environment in which ranks use one framework and one transport."""
    framework, _, transport = request.param.partition("-")
    devices = [d for d in sl.devices() if d.framework.value == framework and not refusal(d)]
    if not devices:
        pytest.skip(f"needs a device with {framework}")
    if transport == "nccl" and not importlib.util.find_spec("nccl"):
        pytest.skip("needs nccl4py")
    return {**selecting(devices[0]), "SEAMLINE_TRANSPORT": transport or "mpi"}
