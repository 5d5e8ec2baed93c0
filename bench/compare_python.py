#!/usr/bin/env python3
"""Times what Python adds to a run, beside ONNX Runtime. Run it where both are installed."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
from compare import cpu_name, print_table

import weir

ROUNDS = 15


def seconds_of(work: Callable[[], object], calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        work()
    return (time.perf_counter() - start) / calls


def in_turns(works: list[Callable[[], object]], calls: int) -> list[float]:
    rounds = [[seconds_of(work, calls) for work in works] for _ in range(ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def compare_overhead() -> None:
    graph = weir.Graph()
    weir.ops.identity(weir.placeholder(graph, "x", np.float32, [None]), name="y")
    model = weir.dumps(graph, "onnx")
    ours, theirs = weir.Session(weir.loads(model, "onnx")), onnxruntime.InferenceSession(model)
    small, large = {"x": np.ones(1, np.float32)}, {"x": np.ones(16 << 20, np.float32)}
    times = in_turns(
        [
            lambda: ours.run(small, ["y"]),
            lambda: ours.run(large, ["y"]),
            lambda: theirs.run(["y"], small),
        ],
        calls=20_000,
    )
    header = ["Weir, 4 B", "Weir, 64 MiB", "ONNX Runtime, 4 B"]
    print_table(header, [[f"{1e6 * seconds:.2f} µs" for seconds in times]])


def time_import() -> None:
    code = (
        "import time, numpy; t = time.perf_counter(); import weir; print(time.perf_counter() - t)"
    )
    times = [float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(ROUNDS)]
    print(f"After NumPy, importing Weir takes {1000 * statistics.median(times):.0f} ms.")


def time_threads() -> None:
    graph = weir.Graph()
    y = weir.placeholder(graph, "x", np.float32, [64, 256])
    for layer in range(8):
        y = weir.ops.relu(weir.nn.Dense(f"layer{layer}", 256)(y))
    session, feeds = weir.Session(graph, threads=1), {"x": np.ones((64, 256), np.float32)}

    def work(_: int) -> float:
        return seconds_of(lambda: session.run(feeds, [y]), 300)

    with ThreadPoolExecutor(2) as pool:
        one, two = in_turns([lambda: work(0), lambda: list(pool.map(work, range(2)))], calls=1)
    print(f"Two threads on one session do {2 * one / two:.2f} times the runs of one.")


if __name__ == "__main__":
    print(f"{cpu_name()}\n")
    compare_overhead()
    time_import()
    time_threads()
