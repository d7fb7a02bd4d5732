import importlib.util

import pytest
from support import first_usable, selecting


@pytest.fixture(params=["opencl", "cuda-mpi", "cuda-nccl"])
def route(request):
    """The environment in which ranks use one framework and one transport."""
    framework, _, transport = request.param.partition("-")
    device = first_usable(framework)
    if transport == "nccl" and not importlib.util.find_spec("nccl"):
        pytest.skip("needs nccl4py")
    return {**selecting(device), "SEAMLINE_TRANSPORT": transport or "mpi"}
