"""Keeps one model loaded on one peer, and times it in the turns that turns.py asks for."""

import argparse
import json
import os
import re
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

# A peer's version, and a function that loads the model and gives one that computes its logits.
Peer = tuple[str, Callable[[], Callable[[], Any]]]


def time_runs(run: Callable[[], object], least_runs: int, seconds: float) -> list[float]:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < least_runs or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return times


def memory_mib(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def feed(model: Path, name: str) -> Any:
    return np.load(model.with_name(f"{name}.npy"))


def onnx_runtime(model: Path, output: str, threads: int) -> Peer:
    import onnxruntime

    def load() -> Callable[[], Any]:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        feeds = {wanted.name: feed(model, wanted.name) for wanted in session.get_inputs()}
        position = [given.name for given in session.get_outputs()].index(output)
        return lambda: session.run(None, feeds)[position]

    return onnxruntime.__version__, load


def tensorflow(model: Path, output: str, threads: int) -> Peer:
    """With oneDNN, a fixed input shape and a callable, which are its best settings."""
    os.environ.update(TF_ENABLE_ONEDNN_OPTS="1", TF_CPP_MIN_LOG_LEVEL="3")
    import tensorflow.compat.v1 as tf
    from tensorflow import __version__

    def load() -> Callable[[], Any]:
        images = feed(model, "input")
        with tf.Graph().as_default() as graph:
            fed = tf.placeholder(images.dtype, images.shape)
            graph_def = tf.GraphDef.FromString(model.read_bytes())
            [logits] = tf.import_graph_def(graph_def, {"input:0": fed}, [f"{output}:0"])
        config = tf.ConfigProto(
            intra_op_parallelism_threads=threads, inter_op_parallelism_threads=1
        )
        call = tf.Session(graph=graph, config=config).make_callable(logits, [fed])
        return lambda: call(images)

    return __version__, load


def openvino(model: Path, output: str, threads: int) -> Peer:
    """With the latency hint, a fixed input shape, and no copy of the input or the output."""
    from openvino import Core, __version__

    def load() -> Callable[[], Any]:
        core = Core()
        network = core.read_model(model)
        names = [min(port.names, key=len).removesuffix(":0") for port in network.inputs]
        feeds = [feed(model, name) for name in names]
        network.reshape({i: list(array.shape) for i, array in enumerate(feeds)})
        position = next((i for i, port in enumerate(network.outputs) if output in port.names), 0)
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            "INFERENCE_PRECISION_HINT": "f32",  # Or it takes bfloat16 where the CPU has it.
            "ENABLE_HYPER_THREADING": True,  # Or it may use fewer threads than it is given.
        }
        request = core.compile_model(network, "CPU", settings).create_infer_request()
        return lambda: request.infer(feeds, share_inputs=True, share_outputs=True)[position]

    return __version__.partition("-")[0], load


PEERS = {"tensorflow": tensorflow, "onnxruntime": onnx_runtime, "openvino": openvino}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("model", type=Path)
    parser.add_argument("threads", type=int)
    parser.add_argument("callers", type=int)
    parser.add_argument("expected", type=Path, nargs="?", help="as for time_model.cc")
    args = parser.parse_args()
    answer = args.expected or args.model.with_name("logits.npy")
    expected = np.load(answer)
    version, load = PEERS[args.peer](args.model, answer.stem, args.threads)

    # The time to start and the memory leave out what Python and the imports have taken.
    imported, start = memory_mib("VmRSS"), time.perf_counter()
    run = load()
    logits = run()
    start_ms = 1000 * (time.perf_counter() - start)
    error = float(np.abs(logits - expected).max() / np.abs(expected).max())
    print(json.dumps({"version": version, "start_ms": start_ms, "error": error}), flush=True)

    with ThreadPoolExecutor(args.callers) as others:
        for seconds in map(float, sys.stdin):
            turns = [others.submit(time_runs, run, 1, seconds) for _ in range(1, args.callers)]
            times = [time_runs(run, 1, seconds), *(turn.result() for turn in turns)]
            peak = memory_mib("VmHWM") - imported
            print(json.dumps({"times": times, "peak_rss_mb": peak}), flush=True)


if __name__ == "__main__":
    main()
