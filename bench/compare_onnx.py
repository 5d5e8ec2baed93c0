#!/usr/bin/env python3
"""Times Weir and ONNX Runtime in turns on streaming recurrent models, and on MiniLM with a new
sequence length in each call. It prints Markdown tables.

ONNX Runtime is called through its C API. It and PyTorch, which exports the recurrent models, are
installed once, outside the build.
"""

import argparse
import array
import json
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

from compare import ROOT, install_python_peers, judged, output_of, print_conditions, print_table

LARGEST_ERROR = 1e-4
BANDS = ((8, 16), (17, 32), (33, 64), (65, 128))


def install_exporter() -> Path:
    prefix = output_of(ROOT / "tools/env.sh", ROOT / "bench/onnx-environment.yml")
    return Path(prefix, "bin/python")


def install_onnxruntime() -> Path:
    """The library in the newest wheel."""
    folder = install_python_peers().parent.parent
    return next(folder.rglob("libonnxruntime.so.*"))


def floats_in(npy: Path) -> "array.array[float]":
    data = npy.read_bytes()
    return array.array("f", data[data.index(b"\n", 10) + 1 :])


def check(name: str, actual: Path, expected: Path) -> None:
    pairs = zip(floats_in(actual), floats_in(expected), strict=True)
    if not all(abs(a - b) <= LARGEST_ERROR for a, b in pairs):
        sys.exit(f"{name} is off by more than {LARGEST_ERROR}")


def turn(mode: str, model: Path, result: Path, *flags: str) -> Any:
    program = ROOT / "bazel-bin/bench/onnx_bench"
    return json.loads(output_of(program, mode, model, f"--result={result}", *flags))


def compare_streams(folder: Path, python: Path, peer: str, rounds: int) -> None:
    output_of(python, ROOT / "bench/make_recurrent_models.py", folder / "models")
    engines = {"Weir": [], "ONNX Runtime": [peer], "With IO binding": [peer, "--io_binding"]}
    rows = []
    for model in sorted((folder / "models").iterdir()):
        times = defaultdict(list)
        for name, flags in list(engines.items()) * rounds:
            times[name].append(turn("stream", model, folder / "y.npy", *flags)["frame_us"])
            check(f"{model.name} on {name}", folder / "y.npy", model / "y.npy")
        best = [min(times[name]) for name in engines]
        speed = min(best[1:]) / best[0]
        rows.append([model.name, *(f"{us:.2f}" for us in best), judged(speed, speed >= 2)])
    print_table(["Frame on one thread, µs", *engines, "Speed (target: 2)"], rows)


def compare_lengths(folder: Path, model: Path, peer: str, threads: int, rounds: int) -> None:
    engines = {"Weir": [], "ONNX Runtime": [peer]}
    calls: dict[str, list[Any]] = defaultdict(list)
    for name, flags in list(engines.items()) * rounds:
        result = folder / f"{name}.npy"
        calls[name] += turn("lengths", model, result, f"--threads={threads}", *flags)["calls"]
    check("MiniLM", folder / "Weir.npy", folder / "ONNX Runtime.npy")

    rows = []
    for shortest, longest in BANDS:
        row = [f"{shortest} to {longest}"]
        for name in engines:
            band = [call for call in calls[name] if shortest <= call["length"] <= longest]
            ratio = statistics.median(call["new_ms"] / call["warm_ms"] for call in band)
            warm = statistics.median(call["warm_ms"] for call in band)
            row += [f"{warm:.2f}", judged(ratio, ratio <= 1.3)]
        rows.append(row)
    columns = [f"{name}: {what}" for name in engines for what in ("warm, ms", "new over warm")]
    print_table(["Length", *columns], rows)
    for name in engines:
        sizes = [call["resident_mib"] for call in calls[name]]
        print(f"{name} is resident in {sizes[0]:.0f} MiB at first, and {max(sizes):.0f} at most.")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("minilm", nargs="?", type=Path, help="all-MiniLM-L6-v2's model.onnx")
    parser.add_argument("--threads", type=int, default=2, help="for MiniLM")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--python", type=Path, help="one that has PyTorch and onnx already")
    parser.add_argument("--onnxruntime", type=Path, help="a libonnxruntime.so to use")
    args = parser.parse_args()

    output_of(ROOT / "bazelw", "build", "//bench:onnx_bench")
    python = args.python or install_exporter()
    library = args.onnxruntime or install_onnxruntime()
    peer = f"--onnxruntime={library}"
    print_conditions(args.threads, args.rounds)
    with tempfile.TemporaryDirectory() as folder:
        compare_streams(Path(folder), python, peer, args.rounds)
        if args.minilm:
            compare_lengths(Path(folder), args.minilm.resolve(), peer, args.threads, args.rounds)


if __name__ == "__main__":
    main()
