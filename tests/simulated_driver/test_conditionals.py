import ctypes

import numpy as np
import pytest
from cuda.bindings import driver as cu
from simulated_driver.harness import (
    Graph,
    copy_node,
    fill_node,
    filled,
    kernel_node,
    ok,
    outcomes,
    status,
)


def new_handle(gpu, graph, default=None):
    flags = 0 if default is None else cu.CU_GRAPH_COND_ASSIGN_DEFAULT
    handle = cu.cuGraphConditionalHandleCreate(graph.handle, gpu.context, default or 0, flags)
    return ctypes.c_uint64(int(ok(handle)))


def conditional(gpu, kind, handle, size=1):
    parameters = cu.CUgraphNodeParams()
    parameters.type = cu.CUgraphNodeType.CU_GRAPH_NODE_TYPE_CONDITIONAL
    kind = getattr(cu.CUgraphConditionalNodeType, f"CU_GRAPH_COND_TYPE_{kind}")
    filled(parameters.conditional, handle=handle.value, type=kind, size=size, ctx=gpu.context)
    return parameters


def add_conditional(gpu, graph, kind, handle, size=1, after=()):
    parameters = conditional(gpu, kind, handle, size)
    node = ok(graph.try_add_generic(parameters, after))
    return node, [Graph(body) for body in parameters.conditional.phGraph_out]


@pytest.mark.parametrize(
    ("kind", "size", "value", "expected"),
    [
        ("IF", 1, 0, 9),
        ("IF", 1, 5, 19),
        ("IF", 2, 0, 29),
        ("SWITCH", 3, 2, 39),
        ("SWITCH", 3, 3, 9),
    ],
)
def test_a_kernel_chooses_the_body(gpu, kind, size, value, expected):
    graph, number = gpu.graph(), gpu.array([0])
    handle = new_handle(gpu, graph)
    choice = graph.launch("choose", handle, value)
    node, bodies = add_conditional(gpu, graph, kind, handle, size, after=[choice])
    for digit, body in enumerate(bodies, 1):
        body.launch("append", number, digit)
    graph.launch("append", number, 9, after=[node])
    gpu.replay(gpu.instantiate(graph))
    assert gpu.read(number) == [expected]


@pytest.mark.parametrize(("reset", "expected"), [(True, 112112), (False, 1122)])
def test_a_default_applies_once_a_launch_so_inner_loops_need_a_reset(gpu, reset, expected):
    graph, number, outer_left, inner_left = (
        gpu.graph(),
        gpu.array([0]),
        gpu.array([2]),
        gpu.alloc(4),
    )
    outer_handle = new_handle(gpu, graph, default=1)
    _, (outer,) = add_conditional(gpu, graph, "WHILE", outer_handle)
    inner_handle = new_handle(gpu, outer, default=1)
    start = [outer.add("Memset", fill_node(inner_left, 2), gpu.context)]
    if reset:
        start.append(outer.launch("choose", inner_handle, 1))
    loop, (inner,) = add_conditional(gpu, outer, "WHILE", inner_handle, after=start)
    inner.launch("append", number, 1)
    inner.launch("count_down", inner_handle, inner_left)
    outer.launch("append", number, 2, after=[loop])
    outer.launch("count_down", outer_handle, outer_left)
    gpu.replay(gpu.instantiate(graph))
    assert gpu.read(number) == [expected]


def test_a_handle_without_a_default_starts_undefined(gpu):
    graph, number = gpu.graph(), gpu.alloc(4)
    _, bodies = add_conditional(gpu, graph, "IF", new_handle(gpu, graph), size=2)
    for value, body in enumerate(bodies):
        body.add("Memset", fill_node(number, value), gpu.context)
    executable = gpu.instantiate(graph)

    def experiment():
        gpu.replay(executable)
        return gpu.read(number)[0]

    assert outcomes(experiment) == {0, 1}


def test_a_change_to_a_body_node_spares_queued_launches(gpu):
    graph, number = gpu.graph(), gpu.array([0])
    _, (body,) = add_conditional(gpu, graph, "IF", new_handle(gpu, graph, default=1))
    node = body.launch("append", number, 1)
    executable = gpu.instantiate(graph)
    gpu.replay(executable)
    ok(cu.cuGraphExecKernelNodeSetParams(executable, node, kernel_node("append", number, 2)))
    gpu.replay(executable)
    assert gpu.read(number) == [12]


def test_polling_returns_from_a_loop_that_does_not_end(gpu):
    graph, left = gpu.graph(), gpu.pinned()
    handle = new_handle(gpu, graph, default=1)
    _, (body,) = add_conditional(gpu, graph, "WHILE", handle)
    body.launch("count_down", handle, left.ctypes.data)
    left[0] = 2**31 - 1
    gpu.replay(gpu.instantiate(graph))
    answers = {status(cu.cuStreamQuery(gpu.stream)) for _ in range(4)}
    left[0] = 1
    assert (answers, gpu.sync()) == ({"NOT_READY"}, "SUCCESS")


@pytest.mark.parametrize("content", ["event", "pageable copy"])
def test_a_body_may_not_hold_everything(gpu, content):
    graph, host = gpu.graph(), np.zeros(1, np.int32)
    _, (body,) = add_conditional(gpu, graph, "IF", new_handle(gpu, graph))
    if content == "event":
        body.add("EventRecord", gpu.event())
    else:
        body.add("Memcpy", copy_node(host.ctypes.data, gpu.alloc(4)), gpu.context)
    assert status(cu.cuGraphInstantiate(graph.handle, 0)) == "NOT_SUPPORTED"


def test_each_handle_serves_exactly_one_node_of_its_graph(gpu):
    graph = gpu.graph()
    handle = new_handle(gpu, graph)
    results = [
        cu.cuGraphInstantiate(graph.handle, 0),
        gpu.graph().try_add_generic(conditional(gpu, "IF", handle)),
        graph.try_add_generic(conditional(gpu, "WHILE", handle, size=2)),
    ]
    add_conditional(gpu, graph, "IF", handle)
    results.append(graph.try_add_generic(conditional(gpu, "IF", handle)))
    assert {status(result) for result in results} == {"INVALID_VALUE"}


def test_a_conditional_restricts_its_graph(gpu):
    graph = gpu.graph()
    add_conditional(gpu, graph, "IF", new_handle(gpu, graph))
    gpu.instantiate(graph)
    results = [
        cu.cuGraphInstantiate(graph.handle, 0),
        cu.cuGraphClone(graph.handle),
        gpu.graph().try_add("ChildGraph", graph.handle),
    ]
    assert {status(result) for result in results} == {"NOT_SUPPORTED"}


def test_setting_a_handle_from_a_stream_faults(gpu):
    gpu.launch("choose", new_handle(gpu, gpu.graph()), 1)
    assert gpu.sync() == "ILLEGAL_ADDRESS"
