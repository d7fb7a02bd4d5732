"""What the CUDA back end asks of the driver, as the simulator counts it."""

import gc

import simulator
from support import contents

import seamline as sl


def graph_calls():
    return {name: n for name, n in simulator.calls().items() if name.startswith("cuGraph")}


def test_a_replay_is_one_launch_and_patches_only_what_changed(simulated, kernels):
    @sl.graph(fuse=False)
    def step(x, y, a):
        for _ in range(20):
            kernels.add(x, 1, global_size=1)
        y.fill(a)

    x, y = simulated.zeros(1, "f4"), simulated.zeros(1, "f4")
    step(x, y, 1.0)
    simulator.reset_calls()
    step(x, y, 1.0)
    assert graph_calls() == {"cuGraphLaunch": 1}
    step(x, y, 2.0)
    assert graph_calls() == {"cuGraphLaunch": 2, "cuGraphExecMemsetNodeSetParams": 1}
    assert contents(x) + contents(y) == [60, 2]


def test_the_suite_notices_a_missing_edge(simulated, kernels):
    def results(dropped):
        found = set()
        simulator.drop_edge(dropped)
        try:
            step = sl.graph(fuse=False)(lambda x: (x.fill(1), kernels.add(x, 1, global_size=1)))
            for seed in range(20):
                simulator.reseed(seed)
                step(x := simulated.zeros(1, "f4"))
                found.update(contents(x))
        finally:
            simulator.drop_edge(None)
        return found

    assert (results(None), results(0)) == ({2}, {1, 2})


def test_dropped_graphs_and_programs_are_released(simulated):
    def live():
        for _ in range(4):  # a plan lets go of its module only once it is released itself
            gc.collect()
            simulated.synchronize()
        found = simulator.live_objects()
        return {
            kind: count
            for kind, count in found.items()
            if kind.startswith(("graph", "exec", "mod"))
        }

    before = live()
    program = simulated.compile("kernel void k(global int *x) { *x = 7; }")
    step = sl.graph(lambda kernel, x: kernel(x, global_size=1))
    step(program.k, x := simulated.zeros(1, "i4"))
    assert live() != before
    del step, program
    assert (live(), contents(x)) == (before, [7])


def test_out_of_memory_empties_the_cache_and_retries(simulated):
    simulated.empty(96 << 20, "u1")
    simulator.set_memory_limit(simulated.memory_stats().reserved + (32 << 20))
    try:
        assert simulated.empty(64 << 20, "u1").nbytes == 64 << 20
    finally:
        simulator.set_memory_limit(None)
