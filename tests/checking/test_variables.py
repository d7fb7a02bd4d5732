"""What the two variables switch, and what they leave as it is."""

import numpy as np
import pytest
from checking.findings import reported
from support import contents, paths, run_python, selecting

import seamline as sl


def test_counts_and_plans_are_those_of_an_unchecked_graph(dev, add, checked):
    def observed(value):
        checked.setenv("SEAMLINE_CHECK", value)

        @sl.graph
        def step(x, a):
            add(x, a), add(x, a)

        x, y = dev.zeros(4, "f4"), dev.zeros(4, "f4")
        for buffer, a in [(x, 1), (x, 1), (x, 2), (y, 2), (x, 2), (y, 2)]:
            step(buffer, a)
        plan = step.plan(x, 1)
        return contents(x), contents(y), step.stats, plan.launches, paths(plan)

    assert observed("1") == observed("0")


@pytest.mark.parametrize("off", ["0", "", "false"])
def test_values_that_mean_off(dev, checked, off):
    checked.setenv("SEAMLINE_CHECK", off)
    checked.setenv("SEAMLINE_EAGER", off)
    step = sl.graph(lambda x: x.read())
    assert step(dev.empty(4, "f4")).shape == (4,)
    assert step.stats.replays == 1


def test_eager_calls_run_the_function_with_the_real_arguments(dev, add, checked):
    class Model:
        @sl.graph(strict=True)
        def step(self, x, h, a):
            seen.append((x, type(h), type(a)))
            add(x, a)
            return float(x.read().sum())

        @sl.graph
        def planned(self, x):
            add(x, 1)

    checked.delenv("SEAMLINE_CHECK")
    checked.setenv("SEAMLINE_EAGER", "1")
    seen, model, x, h = [], Model(), dev.zeros(4, "f4"), np.zeros(1)
    assert model.step(x, h, 1) == 4
    work = model.step.submit(x, h, a=1)
    assert (work.wait(timeout=60), work.done()) == (8, True)
    assert seen == [(x, np.ndarray, int)] * 2
    assert model.step.stats.records == model.step.stats.replays == 0
    assert model.planned.plan(x).launches == 1


def test_both_at_once(dev, checked):
    checked.setenv("SEAMLINE_EAGER", "1")

    @sl.graph
    def step(x):
        return x.read()[0] + 1  # wrong

    assert step(dev.zeros(1, "f4")) == 1
    with reported("read at"):
        step(dev.empty(1, "f4"))


def test_a_variable_that_is_set_before_the_process_starts(opencl):
    code = "import seamline as sl; sl.device().empty(1, 'f4').read()"
    assert "CheckError: read at <string>:1" in run_python(code, **selecting(opencl)).stderr
