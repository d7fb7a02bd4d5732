from concurrent.futures import ThreadPoolExecutor

import pytest
from cuda.bindings import driver as cu
from simulated_driver.harness import Graph, ok, outcomes, status


def mode(name):
    return getattr(cu.CUstreamCaptureMode, f"CU_STREAM_CAPTURE_MODE_{name}")


def begin(gpu, name="THREAD_LOCAL"):
    ok(cu.cuStreamBeginCapture(gpu.stream, mode(name)))


def end(gpu):
    return Graph(gpu.own(cu.cuStreamEndCapture(gpu.stream), cu.cuGraphDestroy))


def order(gpu, earlier, later):
    event = gpu.event()
    ok(cu.cuEventRecord(event, earlier))
    ok(cu.cuStreamWaitEvent(later, event, 0))


def in_another_thread(gpu, call):
    with ThreadPoolExecutor(1, initializer=cu.cuCtxSetCurrent, initargs=[gpu.context]) as pool:
        return status(pool.submit(call).result())


def test_a_fork_and_join_become_edges(gpu):
    number, side = gpu.array([0]), gpu.new_stream()
    begin(gpu)
    ok(cu.cuMemsetD32Async(number, 1, 1, gpu.stream))
    order(gpu, gpu.stream, side)
    gpu.launch("append", number, 2)
    gpu.launch("append", number, 3, stream=side)
    order(gpu, side, gpu.stream)
    gpu.launch("append", number, 4)
    executable = gpu.instantiate(end(gpu))
    assert gpu.read(number) == [0]

    def experiment():
        gpu.replay(executable)
        return gpu.read(number)[0]

    assert outcomes(experiment) == {1234, 1324}


def test_capture_appends_to_an_existing_graph(gpu):
    graph, number = gpu.graph(), gpu.array([0])
    first = graph.launch("append", number, 1)
    ok(cu.cuStreamBeginCaptureToGraph(gpu.stream, graph.handle, [first], None, 1, mode("RELAXED")))
    gpu.launch("append", number, 2)
    tail = [cu.CUgraphNode(int(node)) for node in ok(cu.cuStreamGetCaptureInfo(gpu.stream))[3]]
    ok(cu.cuStreamEndCapture(gpu.stream))
    graph.launch("append", number, 3, after=tail)
    gpu.replay(gpu.instantiate(graph))
    assert gpu.read(number) == [123]


def test_external_events_and_async_memory_become_nodes(gpu):
    event, ordinary = gpu.event(), gpu.alloc(4)
    begin(gpu)
    ok(cu.cuEventRecord(gpu.event(), gpu.stream))
    ok(cu.cuEventRecordWithFlags(event, gpu.stream, 1))
    ok(cu.cuStreamWaitEvent(gpu.stream, event, 1))
    ok(cu.cuMemFreeAsync(ok(cu.cuMemAllocAsync(4, gpu.stream)), gpu.stream))
    foreign_free = status(cu.cuMemFreeAsync(ordinary, gpu.stream))
    kinds = sorted(ok(cu.cuGraphNodeGetType(node)) for node in end(gpu).nodes())
    assert (kinds, foreign_free) == ([6, 7, 10, 11], "INVALID_VALUE")


def query_captured_event(gpu):
    event = gpu.event()
    ok(cu.cuEventRecord(event, gpu.stream))
    return cu.cuEventQuery(event)


def wait_for_uncaptured_work(gpu):
    event = gpu.event()
    ok(cu.cuEventRecord(event, gpu.new_stream()))
    return cu.cuStreamWaitEvent(gpu.stream, event, 0)


@pytest.mark.parametrize(
    ("violation", "expected"),
    [
        (lambda gpu: cu.cuStreamQuery(gpu.stream), "STREAM_CAPTURE_UNSUPPORTED"),
        (lambda gpu: cu.cuStreamSynchronize(gpu.stream), "STREAM_CAPTURE_UNSUPPORTED"),
        (lambda gpu: cu.cuCtxSynchronize(), "STREAM_CAPTURE_UNSUPPORTED"),
        (lambda gpu: cu.cuMemAlloc(4), "STREAM_CAPTURE_UNSUPPORTED"),
        (query_captured_event, "CAPTURED_EVENT"),
        (wait_for_uncaptured_work, "STREAM_CAPTURE_ISOLATION"),
    ],
)
def test_a_violation_invalidates_the_capture_until_it_is_ended(gpu, violation, expected):
    number = gpu.array([0])
    begin(gpu)
    results = [violation(gpu), gpu.try_launch("append", number, 1)]
    results.append(cu.cuStreamEndCapture(gpu.stream))
    assert list(map(status, results)) == [expected, *["STREAM_CAPTURE_INVALIDATED"] * 2]
    gpu.launch("append", number, 2)
    assert gpu.read(number) == [2]


@pytest.mark.parametrize(
    ("name", "expected"), [("GLOBAL", "STREAM_CAPTURE_UNSUPPORTED"), ("THREAD_LOCAL", "SUCCESS")]
)
def test_only_global_mode_binds_other_threads(gpu, name, expected):
    address = gpu.alloc(4)
    begin(gpu, name)
    freed = in_another_thread(gpu, lambda: cu.cuMemFree(address))
    ended, graph = cu.cuStreamEndCapture(gpu.stream)
    if graph is not None:
        cu.cuGraphDestroy(graph)
    assert (freed, ended == 0) == (expected, expected == "SUCCESS")


def test_a_capture_ends_on_its_own_thread_with_all_streams_joined(gpu):
    number, side = gpu.alloc(4), gpu.new_stream()
    begin(gpu)
    order(gpu, gpu.stream, side)
    gpu.launch("append", number, 1, stream=side)
    elsewhere = in_another_thread(gpu, lambda: cu.cuStreamEndCapture(gpu.stream))
    assert status(cu.cuStreamEndCapture(gpu.stream)) == "STREAM_CAPTURE_UNJOINED"
    assert elsewhere == "STREAM_CAPTURE_WRONG_THREAD"


def test_the_legacy_stream_and_capture_exclude_each_other(gpu):
    number, blocking = gpu.alloc(4), gpu.new_stream(0)
    assert status(cu.cuStreamBeginCapture(0, mode("RELAXED"))) == "STREAM_CAPTURE_UNSUPPORTED"
    ok(cu.cuStreamBeginCapture(blocking, mode("RELAXED")))
    launched = status(gpu.try_launch("append", number, 1, stream=0))
    assert status(cu.cuStreamEndCapture(blocking)) == "STREAM_CAPTURE_INVALIDATED"
    assert launched == "STREAM_CAPTURE_IMPLICIT"
