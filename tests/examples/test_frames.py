import numpy as np
import pytest
import simulator
from support import contents, first_usable, paths

import seamline as sl


def reference(frame):
    padded = np.pad(frame.astype(int), 1, mode="edge")
    rows = padded[:-2] + 2 * padded[1:-1] + padded[2:]
    grey = rows[:, :-2] + 2 * rows[:, 1:-1] + rows[:, 2:]
    return 255 * np.sort(grey, axis=None).searchsorted(grey, side="right") // grey.size


def scan_through_the_host(stream, sums, terms):
    """Stands in for CuPy, which cannot run on the simulator."""
    from cuda.bindings import driver as cu

    source, target = (array.__cuda_array_interface__ for array in (terms, sums))
    host = np.empty(source["shape"], np.int32)
    cu.cuMemcpyDtoHAsync(host, source["data"][0], host.nbytes, stream.ptr)
    cu.cuStreamSynchronize(stream.ptr)
    cu.cuMemcpyHtoDAsync(target["data"][0], host.cumsum(dtype=np.int32), host.nbytes, stream.ptr)


def identity(queue):
    return queue.int_ptr if hasattr(queue, "int_ptr") else queue.ptr


def test_three_frames_in_flight_agree_with_numpy(frames, dev, monkeypatch):
    name = "scan_with_cupy" if dev.framework is sl.Framework.CUDA else "scan_with_pyopencl"
    scan, queues = getattr(frames, name), []
    if name == "scan_with_cupy" and simulator.is_installed():
        scan = scan_through_the_host
    elif name == "scan_with_cupy":
        pytest.importorskip("cupy")

    def watched(queue, *arrays):
        queues.append(identity(queue))
        scan(queue, *arrays)

    monkeypatch.setattr(frames, name, watched)
    enhance, video = frames.enhancer(dev), list(frames.camera(9, height=30, width=44))
    video[4][:] = 255  # reaches the top of the histogram
    pictures = list(frames.pipeline(enhance, video))

    np.testing.assert_array_equal(pictures, [reference(frame) for frame in video])
    assert len(set(queues)) == 3 and queues == queues[:3] * 3
    assert enhance.stats.records == 1
    assert paths(enhance.plan(video[0])).count("eager-device-seam") == 1


def test_the_command_draws_frames_before_and_after(frames, tmp_path, monkeypatch):
    image = pytest.importorskip("matplotlib.image")
    pytest.importorskip("mako")
    monkeypatch.setenv("SEAMLINE_FRAMEWORK", "opencl")
    first_usable("opencl")
    frames.main([str(tmp_path / "frames.png")])
    sheet = 255 * image.imread(tmp_path / "frames.png")[..., 0]
    first = next(frames.camera(48))
    assert sheet.shape == (480, 1280)
    np.testing.assert_allclose(sheet[:, :320], np.vstack([first, reference(first)]), atol=1.01)


def copy(queue, target, source):
    if hasattr(queue, "int_ptr"):
        target[:] = source
    else:
        from cuda.bindings import driver as cu

        to, start = (array.__cuda_array_interface__["data"][0] for array in (target, source))
        cu.cuMemcpyDtoDAsync(to, start, 4, queue.ptr)


@pytest.mark.parametrize("capture", [False, True])
def test_external_calls_in_flight_are_ordered_by_their_buffers(dev, add, capture):
    @sl.graph(in_flight=3)
    def hand_on(target, source):
        sl.external(copy, sl.overwrites(target), sl.readonly(source), capture=capture)
        add(target, 1)

    relay = [dev.zeros(1, np.float32) for _ in range(4)]
    for turn in range(12):
        hand_on.submit(relay[(turn + 1) % 4], relay[turn % 4])
    assert [contents(buffer) for buffer in relay] == [[12], [9], [10], [11]]


def test_an_external_call_without_buffers_keeps_to_one_queue(dev, add):
    queues = []

    @sl.graph(in_flight=3)
    def step(x):
        add(x, 1)
        sl.external(lambda queue: queues.append(identity(queue)))

    for _ in range(3):
        step.submit(dev.zeros(1, np.float32))
    assert queues == queues[:1] * 3
