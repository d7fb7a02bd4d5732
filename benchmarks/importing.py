"""What `import seamline` adds to NumPy's import, and what the first uses of it then load."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import seamline as sl
from benchmarks.harness import Row

ROUNDS = 7
STEPS = ("import seamline as sl", "sl.device", "sl.graph")
CHILD = f"""
import time, numpy
for step in {STEPS}:
    started = time.thread_time()
    exec(step)
    print(time.thread_time() - started)
"""


def seconds_of_each_step(folder, *flags):
    environment = {**os.environ, "PYTHONPATH": str(folder), "PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, *flags, "-c", CHILD]
    return list(map(float, subprocess.check_output(command, env=environment, timeout=120).split()))


def run(dev):
    with tempfile.TemporaryDirectory() as scratch:
        flags = {"with": (), "without": ("-B",)}
        for way in flags:
            ignored = shutil.ignore_patterns("__pycache__")
            shutil.copytree(sl.__path__[0], Path(scratch, way, "seamline"), ignore=ignored)
        samples = {way: [] for way in flags}
        for _ in range(1 + ROUNDS):  # the first writes the bytecode
            for way, found in samples.items():
                found.append(seconds_of_each_step(Path(scratch, way), *flags[way]))
    for way, found in samples.items():
        own, device, graph = (1e3 * min(times) for times in zip(*found[1:], strict=True))
        detail = f"then sl.device loads for {device:.0f} ms, and sl.graph for {graph:.0f} ms"
        yield Row(f"import after NumPy, {way} bytecode", dev.name, own, "ms", "<= 100", detail)
