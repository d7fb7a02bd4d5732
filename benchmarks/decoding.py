"""What `examples/gpt2.py --random-weights` times. Only on CUDA: a CPU waits for its memory."""

import seamline as sl
from benchmarks.harness import Row
from examples import gpt2

TOKENS = 200


def run(dev):
    if dev.framework is not sl.Framework.CUDA:
        return
    config = gpt2.Config()
    _, speeds = gpt2.race(gpt2.Decoder(dev, config, gpt2.random_weights(config)), [0], TOKENS)
    ratio = speeds["replayed"] / speeds["eager"]
    detail = ", ".join(f"{way} {speed:.0f}" for way, speed in speeds.items()) + " tokens a second"
    yield Row("GPT-2 decoding, replayed against eager", dev.name, ratio, "x faster", ">= 2", detail)
