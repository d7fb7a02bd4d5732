import ctypes

import numpy as np
import pytest
import simulator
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

Kind = cu.CUgraphNodeType


def diamond(gpu, number):
    """Appends 1, then 2 and 3 in either order, then 4."""
    graph = gpu.graph()
    top = graph.launch("append", number, 1)
    sides = [graph.launch("append", number, digit, after=[top]) for digit in (2, 3)]
    return graph, [top, *sides, graph.launch("append", number, 4, after=sides)]


def results_of(gpu, executable, number):
    def experiment():
        ok(cu.cuMemsetD32Async(number, 0, 1, gpu.stream))
        gpu.replay(executable)
        return gpu.read(number)[0]

    return outcomes(experiment)


def add_allocation(graph, nbytes=4):
    parameters = filled(cu.CUDA_MEM_ALLOC_NODE_PARAMS(), bytesize=nbytes)
    parameters.poolProps.allocType = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    parameters.poolProps.location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    return graph.add("MemAlloc", parameters), int(parameters.dptr)


def test_nodes_run_in_every_legal_order_and_no_other(gpu):
    number = gpu.alloc(4)
    assert results_of(gpu, gpu.instantiate(diamond(gpu, number)[0]), number) == {1234, 1324}


@pytest.mark.parametrize("edge", range(4))
def test_losing_any_one_edge_changes_a_result(gpu, edge):
    number = gpu.alloc(4)
    simulator.drop_edge(edge)
    assert results_of(gpu, gpu.instantiate(diamond(gpu, number)[0]), number) - {1234, 1324}


def test_a_graph_reads_back_in_an_order_of_its_own(gpu):
    graph, nodes = diamond(gpu, gpu.alloc(4))
    index = {int(node): position for position, node in enumerate(nodes)}
    listed = [index[int(node)] for node in graph.nodes()]
    assert sorted(listed) == [0, 1, 2, 3] != listed
    tails, heads, _, _ = ok(cu.cuGraphGetEdges(graph.handle, 4))
    edges = {(index[int(a)], index[int(b)]) for a, b in zip(tails, heads, strict=True)}
    assert edges == {(0, 1), (0, 2), (1, 3), (2, 3)}
    needs, _, _ = ok(cu.cuGraphNodeGetDependencies(nodes[3], 2))
    assert {index[int(node)] for node in needs} == {1, 2}


def test_malformed_graphs_are_refused(gpu):
    graph, address = gpu.graph(), gpu.alloc(16)
    first = graph.add("Empty")
    second = graph.add("Empty", after=[first])
    results = [
        graph.try_add("Empty", after=[first, first]),
        graph.try_add("Empty", after=[gpu.graph().add("Empty")]),
        graph.try_add("Memset", fill_node(address, 0, element_size=8), gpu.context),
        graph.try_add("Memset", fill_node(address, 0, count=5), gpu.context),
        graph.try_add("Memcpy", copy_node(address, address + 8, 0), gpu.context),
        graph.try_add("MemFree", address),
    ]
    ok(cu.cuGraphAddDependencies(graph.handle, [second], [first], None, 1))
    results.append(cu.cuGraphInstantiate(graph.handle, 0))
    assert {status(result) for result in results} == {"INVALID_VALUE"}


def test_a_setter_reaches_only_later_launches_of_its_executable(gpu):
    graph, number = gpu.graph(), gpu.array([0])
    node = graph.launch("append", number, 1)
    executable = gpu.instantiate(graph)
    gpu.replay(executable)
    ok(cu.cuGraphExecKernelNodeSetParams(executable, node, kernel_node("append", number, 2)))
    gpu.replay(executable)
    ok(cu.cuGraphNodeSetEnabled(executable, node, 0))
    gpu.replay(executable)
    gpu.replay(gpu.instantiate(graph))
    assert gpu.read(number) == [121]


def test_copies_and_memsets_change_within_limits(gpu):
    graph, data, host, context = gpu.graph(), gpu.array([0, 0]), gpu.pinned(), gpu.context
    fill = graph.add("Memset", fill_node(data, 1), context)
    join = graph.add("Empty", after=[fill])
    copy = graph.add("Memcpy", copy_node(host.ctypes.data, data), context, after=[join])
    executable = gpu.instantiate(graph)
    set_fill, set_copy = cu.cuGraphExecMemsetNodeSetParams, cu.cuGraphExecMemcpyNodeSetParams
    ok(set_fill(executable, fill, fill_node(data + 4, 9), context))
    ok(set_copy(executable, copy, copy_node(host.ctypes.data, data + 4), context))
    refused = [
        set_fill(executable, fill, fill_node(data, 9, count=2), context),
        set_fill(executable, copy, fill_node(data, 9), context),
        set_copy(executable, copy, copy_node(data, data + 4), context),
        cu.cuGraphNodeSetEnabled(executable, join, 0),
    ]
    ok(cu.cuGraphDestroy(graph.handle))
    refused.append(set_fill(executable, fill, fill_node(data, 9), context))
    gpu.replay(executable)
    assert {status(result) for result in refused} == {"INVALID_VALUE"}
    assert (gpu.read(data, 2), host[0]) == ([0, 9], 9)


def test_a_copy_node_reads_pageable_memory_at_each_launch(gpu):
    graph, host, data = gpu.graph(), np.zeros(1, np.int32), gpu.alloc(4)
    graph.add("Memcpy", copy_node(data, host.ctypes.data), gpu.context)
    executable = gpu.instantiate(graph)
    host[0] = 6
    gpu.replay(executable)
    assert gpu.read(data) == [6]


def test_launches_of_one_executable_never_overlap(gpu):
    graph, number, other = gpu.graph(), gpu.alloc(4), gpu.new_stream()
    graph.launch("append", number, 2, after=[graph.launch("append", number, 1)])
    executable = gpu.instantiate(graph)

    def experiment():
        ok(cu.cuMemsetD32Async(number, 0, 1, other))
        ok(cu.cuGraphLaunch(executable, other))
        gpu.replay(executable)
        return gpu.read(number)[0]

    assert outcomes(experiment) == {1212}


def test_event_nodes_order_a_graph_against_streams(gpu):
    graph, number, before, after = gpu.graph(), gpu.alloc(4), gpu.event(), gpu.event()
    middle = graph.launch("append", number, 2, after=[graph.add("EventWait", before)])
    graph.add("EventRecord", after, after=[middle])
    executable, first, second = gpu.instantiate(graph), gpu.new_stream(), gpu.new_stream()

    def experiment():
        ok(cu.cuMemsetD32Async(number, 1, 1, first))
        ok(cu.cuEventRecord(before, first))
        ok(cu.cuGraphLaunch(executable, second))
        ok(cu.cuStreamWaitEvent(gpu.stream, after, 0))
        return gpu.read(number)[0]

    assert outcomes(experiment) == {12}


def test_host_and_batch_nodes_run_at_each_launch(gpu):
    graph, flag, seen = gpu.graph(), gpu.pinned(), []
    write = cu.CUstreamBatchMemOpParams()
    kind = cu.CUstreamBatchMemOpType.CU_STREAM_MEM_OP_WRITE_VALUE_32
    filled(write.writeValue, operation=kind, address=flag.ctypes.data, value=3)
    batch = filled(cu.CUDA_BATCH_MEM_OP_NODE_PARAMS(), ctx=gpu.context, count=1, paramArray=[write])
    function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: seen.append(flag[0]))
    host = filled(cu.CUDA_HOST_NODE_PARAMS(), fn=ctypes.cast(function, ctypes.c_void_p).value)
    graph.add("Host", host, after=[graph.add("BatchMemOp", batch)])
    executable = gpu.instantiate(graph)
    gpu.replay(executable)
    gpu.replay(executable)
    gpu.sync()
    assert seen == [3, 3]
    kinds = {ok(cu.cuGraphNodeGetType(node)) for node in graph.nodes()}
    assert kinds == {Kind.CU_GRAPH_NODE_TYPE_HOST, Kind.CU_GRAPH_NODE_TYPE_BATCH_MEM_OP}


def test_a_child_graph_is_a_clone_that_only_its_like_can_replace(gpu):
    graph, child, other, number = gpu.graph(), gpu.graph(), gpu.graph(), gpu.array([0])
    child.launch("append", number, 1)
    other.launch("append", number, 2)
    node = graph.add("ChildGraph", child.handle)
    child.launch("append", number, 9)
    executable = gpu.instantiate(graph)
    gpu.replay(executable)
    replace = cu.cuGraphExecChildGraphNodeSetParams
    assert status(replace(executable, node, child.handle)) == "INVALID_VALUE"
    ok(replace(executable, node, other.handle))
    gpu.replay(executable)
    assert gpu.read(number) == [12]
    assert len(Graph(ok(cu.cuGraphChildGraphNodeGetGraph(node))).nodes()) == 1


def test_a_whole_update_needs_the_same_topology(gpu):
    first, second = gpu.alloc(4), gpu.alloc(4)
    executable = gpu.instantiate(diamond(gpu, first)[0])
    failure = status(cu.cuGraphExecUpdate(executable, gpu.graph().handle))
    ok(cu.cuGraphExecUpdate(executable, diamond(gpu, second)[0].handle))
    assert failure == "GRAPH_EXEC_UPDATE_FAILURE"
    assert results_of(gpu, executable, second) == {1234, 1324}


@pytest.mark.parametrize("freed_in_order", [True, False])
def test_graph_memory_lives_between_its_nodes(gpu, freed_in_order):
    graph = gpu.graph()
    allocation, address = add_allocation(graph)
    use = graph.launch("append", address, 1, after=[allocation])
    graph.add("MemFree", address, after=[use if freed_in_order else allocation])
    executable = gpu.instantiate(graph)

    def experiment():
        simulator.clear_sticky_error()
        gpu.replay(executable)
        return gpu.sync()

    assert outcomes(experiment) - {"SUCCESS"} == (set() if freed_in_order else {"ILLEGAL_ADDRESS"})


@pytest.mark.parametrize(("flags", "second_launch"), [(0, "INVALID_VALUE"), (1, "SUCCESS")])
def test_unfreed_graph_memory_needs_auto_free(gpu, flags, second_launch):
    graph = gpu.graph()
    _, address = add_allocation(graph)
    executable = gpu.instantiate(graph, flags)
    gpu.replay(executable)
    assert status(cu.cuGraphLaunch(executable, gpu.stream)) == second_launch
    ok(cu.cuMemFreeAsync(address, gpu.stream))


def test_memory_nodes_restrict_their_graph(gpu):
    graph = gpu.graph()
    allocation, address = add_allocation(graph)
    free = graph.add("MemFree", address, after=[allocation])
    assert status(graph.try_add("MemFree", address, after=[free])) == "INVALID_VALUE"
    executable = gpu.instantiate(graph)
    results = [
        cu.cuGraphInstantiate(graph.handle, 0),
        cu.cuGraphClone(graph.handle),
        cu.cuGraphDestroyNode(free),
        cu.cuGraphRemoveDependencies(graph.handle, [allocation], [free], None, 1),
        gpu.graph().try_add("ChildGraph", graph.handle),
    ]
    assert {status(result) for result in results} == {"NOT_SUPPORTED"}

    ok(cu.cuGraphExecDestroy(executable))
    moved = filled(cu.CUgraphNodeParams(), type=Kind.CU_GRAPH_NODE_TYPE_GRAPH)
    ownership = cu.CUgraphChildGraphNodeOwnership.CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE
    filled(moved.graph, graph=graph.handle, ownership=ownership)
    ok(gpu.graph().try_add_generic(moved))
    assert status(cu.cuGraphDestroy(graph.handle)) == "INVALID_VALUE"


def test_a_host_that_never_waits_cannot_queue_without_bound(gpu):
    graph = gpu.graph()
    for _ in range(1000):
        graph.add("Empty")
    executable = gpu.instantiate(graph)
    for _ in range(300):
        gpu.replay(executable)
    assert 0 < simulator.pending() < 150_000
