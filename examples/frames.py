"""Brings out the picture in dim, noisy video, with three frames in flight.

    python examples/frames.py frames.png

Each frame is uploaded, smoothed, has its histogram equalised, and is downloaded. Equalising takes a
prefix sum, which PyOpenCL and CuPy already have, so theirs runs as a seam between the kernels.
"""

import argparse
from collections import deque

import numpy as np

import seamline as sl

IN_FLIGHT = 3
LEVELS = 4096  # smoothing leaves 12 bits of grey
SOURCE = """
// A 3 x 3 binomial filter. Its weights add up to 16, and not dividing by that keeps four more bits.
kernel void smooth(global ushort *grey, global const uchar *frame) {
    int x = get_global_id(0), width = get_global_size(0);
    int y = get_global_id(1), height = get_global_size(1);
    int sum = 0;
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++) {
            int at = clamp(y + dy, 0, height - 1) * width + clamp(x + dx, 0, width - 1);
            sum += frame[at] * (dx ? 1 : 2) * (dy ? 1 : 2);
        }
    grey[y * width + x] = sum;
}

kernel void count_levels(global int *counts, global const ushort *grey) {
    atomic_inc(&counts[grey[get_global_id(0)]]);
}

// A pixel becomes as bright as the share of pixels that are no brighter than it.
kernel void equalise(global uchar *picture, global const ushort *grey, global const int *ranks) {
    size_t i = get_global_id(0);
    picture[i] = 255L * ranks[grey[i]] / get_global_size(0);
}"""


def scan_with_pyopencl(queue, sums, terms):
    import pyopencl.array

    sums[:] = pyopencl.array.cumsum(terms, queue=queue)


def scan_with_cupy(stream, sums, terms):
    import cupy

    with cupy.cuda.ExternalStream(stream.ptr):
        cupy.cumsum(cupy.asarray(terms), dtype=np.int32, out=cupy.asarray(sums))


def enhancer(dev):
    """A graph from a frame on the host to a picture on the host."""
    lib = dev.compile(SOURCE)
    scan = scan_with_cupy if dev.framework is sl.Framework.CUDA else scan_with_pyopencl

    # Every buffer is a temporary, so each frame in flight has its own and waits for no other.
    @sl.graph(in_flight=IN_FLIGHT)
    def enhance(frame):
        raw, picture = dev.empty(frame.shape, np.uint8), dev.empty(frame.shape, np.uint8)
        grey = dev.empty(frame.shape, np.uint16)
        counts, ranks = dev.zeros(LEVELS, np.int32), dev.empty(LEVELS, np.int32)
        raw.write(frame)
        lib.smooth(grey, raw, global_size=frame.shape[::-1])
        lib.count_levels(counts, grey, global_size=grey.size)
        sl.external(scan, sl.overwrites(ranks), sl.readonly(counts))
        lib.equalise(picture, grey, ranks, global_size=grey.size)
        return picture.read()

    return enhance


def pipeline(enhance, frames):
    """Yields the pictures in order. The host fetches a frame while the device works on others."""
    in_flight = deque()
    for frame in frames:
        if len(in_flight) == IN_FLIGHT:
            yield in_flight.popleft().wait()
        in_flight.append(enhance.submit(frame))
    for work in in_flight:
        yield work.wait()


def camera(count, height=240, width=320):
    """Stands in for a camera that pans over hills at night, while the moon rises."""
    random = np.random.default_rng(0)
    y, x = np.mgrid[:height, :width] / height
    for time in np.linspace(0, 1, count):
        scene = 34 + 20 * y
        scene[np.hypot(x - 0.3 - 0.7 * time, y - 0.35 + 0.2 * time) < 0.08] = 60
        for nearness in range(1, 5):
            along = x + 0.3 * nearness * time + nearness**2
            ridge = 0.3 + 0.13 * nearness + 0.06 * np.sin(5 * along) + 0.02 * np.sin(17 * along)
            scene[y > ridge] = 34 - 5 * nearness
        yield (scene + random.normal(0, 1, scene.shape)).astype(np.uint8)


def main(arguments=None):
    from matplotlib.image import imsave

    parser = argparse.ArgumentParser(description="Enhances a video, and draws some of its frames.")
    parser.add_argument("picture", help="a .png file for four frames, before and after")
    options = parser.parse_args(arguments)

    frames = list(camera(48))
    pictures = list(pipeline(enhancer(sl.device()), frames))
    sheet = np.block([frames[::12], pictures[::12]])
    imsave(options.picture, sheet, cmap="gray", vmin=0, vmax=255)
    print(f"enhanced {len(pictures)} frames; four of them are in {options.picture}")


if __name__ == "__main__":
    main()
