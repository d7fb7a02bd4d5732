"""Each example gives the same answer however many ranks share the work."""

import functools

import numpy as np
import pytest
from collectives.launcher import TESTS, each_transport, needs_mpi, succeed

pytestmark = [needs_mpi, each_transport]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    @functools.cache
    def run(example, ranks, *options, **environment):
        result = tmp_path_factory.mktemp("example") / "result.npy"
        script = TESTS.parent / "examples" / example
        succeed(ranks, script, *options, "--save", result, **environment)
        return np.load(result)

    return run


def test_heat(run, route):
    options = ("--size", 24, "--steps", 41)  # pairs are replayed, and the last is not
    plate = np.zeros((26, 24), "f4")  # with a cold row above and below
    plate[7:19, 6:18] = 100
    for _ in range(41):
        around = plate[:-2, 1:-1] + plate[2:, 1:-1] + plate[1:-1, :-2] + plate[1:-1, 2:]
        plate[1:-1, 1:-1] += 0.2 * (around - 4 * plate[1:-1, 1:-1])
    alone = run("heat.py", 1, *options)
    np.testing.assert_allclose(alone, plate[1:-1], atol=1e-3)
    np.testing.assert_allclose(run("heat.py", 3, *options, **route), alone, atol=1e-4)


def test_data_parallel(run, route):
    options = ("--steps", 30)
    alone = run("data_parallel.py", 1, *options)
    assert alone[-1] < alone[0] / 2, "the loss did not fall"
    np.testing.assert_allclose(run("data_parallel.py", 2, *options, **route), alone, rtol=1e-3)
