"""Trains a small network, with each rank working on its own share of the samples.

    mpiexec -n 4 python examples/data_parallel.py

A layer's weights and biases form one bucket. Its gradient is averaged over the ranks as soon as
it is known, while back-propagation goes on through the layers before it.
"""

import argparse
import itertools

import numpy as np

import seamline as sl

SOURCE = """
// A layer has a row of weights for each of its n inputs, then a row of biases. It has m outputs.
kernel void forward(global float *y, global const float *x, global const float *layer, int n) {
    int j = get_global_id(0), m = get_global_size(0), sample = get_global_id(1);
    float sum = layer[n * m + j];
    for (int i = 0; i < n; i++) sum += x[sample * n + i] * layer[i * m + j];
    y[sample * m + j] = tanh(sum);
}

// A delta is the derivative of a sample's loss by what went into tanh.
kernel void compare(global float *delta, global float *losses,
                    global const float *y, global const float *wanted) {
    int sample = get_global_id(0);
    float error = y[sample] - wanted[sample];
    losses[sample] = error * error;
    delta[sample] = 2 * error * (1 - y[sample] * y[sample]);
}

kernel void backward(global float *before, global const float *delta,
                     global const float *x, global const float *layer, int m) {
    int i = get_global_id(0), at = get_global_id(1) * get_global_size(0) + i;
    float sum = 0;
    for (int j = 0; j < m; j++) sum += delta[get_global_id(1) * m + j] * layer[i * m + j];
    before[at] = sum * (1 - x[at] * x[at]);
}

kernel void gradient(global float *bucket, global const float *delta,
                     global const float *x, int n, int samples) {
    int j = get_global_id(0), m = get_global_size(0), i = get_global_id(1);
    float sum = 0;
    for (int s = 0; s < samples; s++) sum += delta[s * m + j] * (i < n ? x[s * n + i] : 1);
    bucket[i * m + j] = sum / samples;
}

kernel void descend(global float *layer, global const float *bucket, float rate) {
    layer[get_global_id(0)] -= rate * bucket[get_global_id(0)];
}"""
WIDTHS, SAMPLES = (2, 16, 16, 1), 240

parser = argparse.ArgumentParser(description="Data-parallel training, over any number of ranks.")
parser.add_argument("--steps", type=int, default=500)
parser.add_argument("--save", help="a .npy file for the loss at each step")
options = parser.parse_args()

group = sl.Group()
dev = group.device
lib = dev.compile(SOURCE)
share, left_over = divmod(SAMPLES, group.size)
if left_over:
    parser.error(f"{SAMPLES} samples do not divide among {group.size} ranks")


@sl.graph
def train(layers, inputs, wanted, losses, rate):
    values = [inputs]
    for layer, (n, m) in zip(layers, itertools.pairwise(WIDTHS), strict=True):
        values.append(dev.empty((share, m), np.float32))
        lib.forward(values[-1], values[-2], layer, n, global_size=(m, share))

    delta = dev.empty(share, np.float32)
    lib.compare(delta, losses, values[-1], wanted, global_size=share)
    buckets = [dev.empty(layer.shape, np.float32) for layer in layers]
    for k in reversed(range(len(layers))):
        n, m = WIDTHS[k : k + 2]
        lib.gradient(buckets[k], delta, values[k], n, share, global_size=(m, n + 1))
        group.all_reduce(buckets[k], "mean")
        if k > 0:
            before = dev.empty((share, n), np.float32)
            lib.backward(before, delta, values[k], layers[k], m, global_size=(n, share))
            delta = before

    group.sync_collective()
    for layer, bucket in zip(layers, buckets, strict=True):
        lib.descend(layer, bucket, rate, global_size=layer.size)


# With one seed, all ranks draw the same samples and the same first weights.
random = np.random.default_rng(0)
points = random.uniform(-1, 1, (SAMPLES, 2)).astype(np.float32)
mine = points[group.rank :: group.size]
inputs, wanted = dev.array(mine), dev.array(0.8 * np.sin(2 * mine[:, 0] + mine[:, 1]))
layers = [
    dev.array(random.normal(0, n**-0.5, (n + 1, m)).astype(np.float32))
    for n, m in itertools.pairwise(WIDTHS)
]

losses = dev.empty((options.steps, share), np.float32)
for step in range(options.steps):
    train(layers, inputs, wanted, losses[step], 0.1)

group.all_reduce(losses, "mean")
history = losses.read().mean(axis=1)
if group.rank == 0:
    print(f"loss {history[0]:.5f} at first, {history[-1]:.5f} after {options.steps} steps")
    if options.save:
        np.save(options.save, history)
