"""Heat spreading through a plate, of which each rank holds a band of rows.

    mpiexec -n 4 python examples/heat.py

A band's first and last rows need a row from each neighbour. The rows between do not, so they are
updated while those two travel.
"""

import argparse

import numpy as np

import seamline as sl

SOURCE = """
// `old` has one more row above `new`, and one more below. The side columns stay cold.
kernel void diffuse(global float *new, global const float *old, int width, float rate) {
    int at = get_global_id(1) * width + get_global_id(0) + 1;
    int here = at + width;
    float around = old[here - width] + old[here + width] + old[here - 1] + old[here + 1];
    new[at] = old[here] + rate * (around - 4 * old[here]);
}"""

parser = argparse.ArgumentParser(description="A 2-D heat equation, over any number of ranks.")
parser.add_argument("--size", type=int, default=480, help="rows and columns of the plate")
parser.add_argument("--steps", type=int, default=1000, help="time steps")
parser.add_argument("--save", help="a .npy file for the final temperatures")
options = parser.parse_args()
if options.steps < 0:
    parser.error("--steps cannot be negative")

group = sl.Group()
dev, rank, width = group.device, group.rank, options.size
lib = dev.compile(SOURCE)
rows, left_over = divmod(width, group.size)
if left_over or rows < 2:
    parser.error(f"--size must be a multiple of the {group.size} ranks, with two rows for each")


def diffuse(new, old, first, last, rate):
    size = (width - 2, last - first + 1)
    lib.diffuse(new[first : last + 1], old[first - 1 : last + 2], width, rate, global_size=size)


def step(new, old, rate):
    with group.batch():
        if rank > 0:
            group.send(old[1], rank - 1)
            group.recv(old[0], rank - 1)
        if rank < group.size - 1:
            group.send(old[rows], rank + 1)
            group.recv(old[rows + 1], rank + 1)
    diffuse(new, old, 2, rows - 1, rate)
    group.sync_collective()
    diffuse(new, old, 1, 1, rate)
    diffuse(new, old, rows, rows, rate)


@sl.graph
def two_steps(band, spare, rate):
    step(spare, band, rate)
    step(band, spare, rate)


start = np.zeros((width, width), np.float32)
hot = slice(width // 4, 3 * width // 4)
start[hot, hot] = 100

# Rows 0 and `rows + 1` are copies of the neighbours' edges.
band, spare = (dev.zeros((rows + 2, width), np.float32) for _ in range(2))
band[1:-1].write(start[rank * rows : (rank + 1) * rows])
for _ in range(options.steps // 2):
    two_steps(band, spare, 0.2)
if options.steps % 2:
    step(spare, band, 0.2)
    band = spare

plate = dev.empty((width, width), np.float32)
group.all_gather(band[1:-1], plate)
temperatures = plate.read()
if rank == 0:
    print(f"mean {temperatures.mean():.4f}, hottest {temperatures.max():.4f}")
    if options.save:
        np.save(options.save, temperatures)
