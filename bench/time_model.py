"""Times one model on one engine, and prints a JSON object. compare.py runs this for each turn."""

import argparse
import json
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from compare import model_file

# The same as `weir bench` uses.
WARM_UP_RUNS, WARM_UP_SECONDS = 2, 0.2
LEAST_RUNS, TIMED_SECONDS = 5, 2.0

# What an engine measured, and the logits that it computed.
Outcome = tuple[dict[str, Any], Any]


def time_runs(run: Callable[[], object], least_runs: int, seconds: float) -> list[float]:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < least_runs or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return times


def measure(run: Callable[[], object], version: str) -> Outcome:
    logits = np.array(run())
    time_runs(run, WARM_UP_RUNS, WARM_UP_SECONDS)
    median = statistics.median(time_runs(run, LEAST_RUNS, TIMED_SECONDS))
    return {"median_ms": 1000 * median, "version": version}, logits


def memory_mib(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def on_weir(model: Path, threads: int) -> Outcome:
    """Its time to start and its memory are those of the whole process."""
    weir = Path(__file__).resolve().parent.parent / "bazel-bin/tools/weir"
    with tempfile.TemporaryDirectory() as folder:
        logits = Path(folder, "logits.npy")
        files = [f"--feed=input={model / 'input.npy'}", f"--fetch=logits={logits}"]
        job = [str(model_file(model)), *files, f"--threads={threads}"]
        [start] = time_runs(lambda: subprocess.check_call([weir, "run", *job]), 1, 0)
        figures = json.loads(subprocess.check_output([weir, "bench", *job, "--json"]))
        return figures | {"start_ms": 1000 * start}, np.load(logits)


def on_onnx_runtime(model: Path, threads: int) -> Outcome:
    """Its time to start and its memory leave out what Python and the imports have taken."""
    import onnxruntime

    feeds = {"input": np.load(model / "input.npy")}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    imported, start = memory_mib("VmRSS"), time.perf_counter()
    session = onnxruntime.InferenceSession(model_file(model), options, ["CPUExecutionProvider"])
    session.run(["logits"], feeds)
    start_ms = 1000 * (time.perf_counter() - start)
    figures, logits = measure(lambda: session.run(["logits"], feeds)[0], onnxruntime.__version__)
    return figures | {"start_ms": start_ms, "peak_rss_mb": memory_mib("VmHWM") - imported}, logits


def on_tensorflow(model: Path, threads: int) -> Outcome:
    """With oneDNN, a fixed input shape and a callable, which are its best settings."""
    os.environ.update(TF_ENABLE_ONEDNN_OPTS="1", TF_CPP_MIN_LOG_LEVEL="3")
    import tensorflow.compat.v1 as tf
    from tensorflow import __version__

    images = np.load(model / "input.npy")
    with tf.Graph().as_default() as graph:
        feed = tf.placeholder(images.dtype, images.shape)
        graph_def = tf.GraphDef.FromString((model / "frozen.pb").read_bytes())
        [logits] = tf.import_graph_def(graph_def, {"input:0": feed}, ["logits:0"])
    config = tf.ConfigProto(intra_op_parallelism_threads=threads, inter_op_parallelism_threads=1)
    call = tf.Session(graph=graph, config=config).make_callable(logits, [feed])
    return measure(lambda: call(images), __version__)


def on_openvino(model: Path, threads: int) -> Outcome:
    """With the latency hint, a fixed input shape, and no copy of the input or the output."""
    import openvino

    images = np.load(model / "input.npy")
    core = openvino.Core()
    network = core.read_model(model_file(model))
    network.reshape(list(images.shape))
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",  # Or it takes bfloat16 where the CPU has it.
        "ENABLE_HYPER_THREADING": True,  # Or it may use fewer threads than it is given.
    }
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    return measure(
        lambda: request.infer([images], share_inputs=True, share_outputs=True)[0],
        openvino.__version__.partition("-")[0],
    )


ENGINES = {
    "Weir": on_weir,
    "TensorFlow": on_tensorflow,
    "ONNX Runtime": on_onnx_runtime,
    "OpenVINO": on_openvino,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=ENGINES)
    parser.add_argument("model", type=Path)
    parser.add_argument("threads", type=int)
    args = parser.parse_args()
    figures, logits = ENGINES[args.engine](args.model, args.threads)
    expected = np.load(args.model / "logits.npy")
    figures["error"] = float(np.abs(logits - expected).max() / np.abs(expected).max())
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
