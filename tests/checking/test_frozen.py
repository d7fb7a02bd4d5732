"""Graphs whose functions would now record something else, and graphs that only seem to."""

import os
import random
import time
from types import SimpleNamespace

import numpy as np
import pytest
from checking.findings import N, reported
from support import contents, floats

import seamline as sl


def setting():
    return int(os.environ["SETTING"])


def branch(x):
    sl.cond(x.view("i4")[0], lambda: x.fill(setting()))  # wrong


def closure(x):
    noted = SimpleNamespace(values=[setting()])
    sl.host(lambda: noted.values)  # wrong


def there_and_back(x):
    host = np.full(4, setting(), "f4")
    x.write(host)  # wrong
    x.read(out=host)


LOG = np.zeros((3, 4), "f4")
CASES = {
    "a value was np.float32(1.0) and is now np.float32(2.0)": branch,
    "the target is another buffer": lambda x: x[setting()].fill(0),  # wrong
    "was float32[1] and is now float32[2]": lambda x: x[: setting()].fill(0),  # wrong
    "other contents": lambda x: x.write(np.full(4, setting(), "f4")),  # wrong
    "the source is another": there_and_back,
    "a further command": lambda x: [x.fill(0) for _ in range(setting())],  # wrong
    "no longer issued": lambda x: [x.fill(0) for _ in range(3 - setting())],  # wrong
    "in the place of": lambda x: x.fill(0) if setting() == 1 else x.copy_from(x),  # wrong
    "it takes was 1 and is now 2": closure,
    "an argument is another host array": lambda x: sl.host(len, np.full(2, setting())),  # wrong
    "the target is another host": lambda x: x.read(out=LOG[setting()]),  # wrong
    "its result was 1 and is now 2": lambda x: {"setting": setting()},
}


@pytest.mark.parametrize("difference", CASES)
def test_the_first_difference_is_named(dev, checked, difference):
    step, x = sl.graph(CASES[difference]), dev.zeros(4, "f4")
    checked.setenv("SETTING", "1")
    step(x), step(x), step(x)
    checked.setenv("SETTING", "2")
    with reported("would now record something else", difference):
        step(x)  # wrong


@pytest.mark.parametrize("source", [random.random, time.perf_counter_ns, np.random.rand])
def test_frozen_numbers_in_a_submitted_method(dev, lib, source):
    class Model:
        @sl.graph
        def step(self, x):
            lib.add(x, source() % 1000003, global_size=4)  # wrong

    model, x = Model(), dev.zeros(4, "f4")
    model.step.submit(x).wait()
    before = contents(x)
    with reported("graph 'step'", "in add at", "argument 'a' was"):
        model.step.submit(x)
    assert contents(x) == before


def test_padding_in_a_struct_is_no_difference(dev, suspects):
    dtype = np.dtype([("tag", "i1"), ("count", "i4")], align=True)

    @sl.graph
    def step(x):
        record = np.frombuffer(bytearray(random.randbytes(8)), dtype)[0]
        record["tag"], record["count"] = 1, 5
        suspects.unpack(x, record, global_size=N)

    step(x := dev.empty(N, "i4")), step(x)
    assert contents(x) == [5] * N


def test_what_is_only_made_anew_is_the_same(dev, lib):
    log = []

    def note(values, scratch, settings):
        scratch[:] = values
        log.append((scratch.tolist(), settings.scale))

    @sl.graph
    def step(x, h, a):
        landing, fresh = np.empty(4, "f4"), dev.array(floats(1, 2, 3, 4))
        fresh.write(h)
        lib.axpy(x, fresh, a * 2, global_size=4)
        dev.event().record()
        sl.host(note, x, np.empty(4, "f4"), SimpleNamespace(scale=a))
        return x.read(out=landing), fresh, a + 1, np.empty(3)

    x = dev.zeros(4, "f4")
    for a in (1, 2, 3):
        total, fresh, number, _ = step(x, floats(a, a, a, a), a)
        assert (total.tolist(), a) == log[-1]
        assert (contents(fresh), number) == ([a] * 4, a + 1)
    assert (len(log), contents(x), step.stats.records) == (3, [28] * 4, 1)
