#!/usr/bin/env python3
"""Times Weir and its peers in turns, and prints Markdown tables with each ratio beside its target.

MODELS has a folder for each model. It holds frozen.pb or model.onnx, which is fed at `input` and
fetched at `logits`, an input.npy, and the logits.npy that every engine must reproduce.

The peers are installed once, outside the build: TensorFlow, ONNX Runtime and OpenVINO from PyPI, and
libtensorflow from conda-forge. Each turn is a process of its own, and each figure is the best of the
rounds.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
ENGINES = ("Weir", "TensorFlow", "ONNX Runtime", "OpenVINO")
LARGEST_ERROR = 1e-3  # As a part of the largest logit.

# How many times faster than its fastest peer Weir is meant to be, if more than once.
LEADS = {
    "vgg16": 1.7,
    "resnet18": 1.4,
    "resnet50": 1.2,
    "mobilenetv2": 1.15,
    "efficientnetb0": 1.15,
    "inceptionv3": 1.1,
    "encoder": 1.05,
}
MEAN_LEAD = 1.3

# Weir's benchmark, and how many times faster than libtensorflow it is meant to be.
SPEED_UPS = {
    **{f"plan/feed_fetch/{size}": 40 for size in ("4B", "4KiB", "4MiB")},
    **{f"session/feed_fetch/{size}": 15 for size in ("4B", "4KiB", "4MiB")},
    "plan/chain/1000": 10,
    "plan/loop/1000x1": 10,
    "plan/loop/10x100": 10,
    "plan/partition_stitch/1M": 2,
    "plan/partition_stitch/16384x256": 2,
}


def output_of(*command: object, **environment: str) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(
        words, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        sys.exit(f"{' '.join(words)} failed:\n{done.stderr}")
    return done.stdout.strip()


def install_python_peers() -> Path:
    folder = Path(output_of(ROOT / "tools/env.sh")).parent / "peers"
    packages = ["tensorflow-cpu", "onnxruntime", "openvino", "numpy"]
    installed = folder / ".".join(["", *packages])
    if not installed.exists():
        print(f"Installing {', '.join(packages)} in {folder} (once)", file=sys.stderr)
        output_of(sys.executable, "-m", "venv", folder)
        output_of(folder / "bin/pip", "install", *packages)
        installed.touch()
    return folder / "bin/python"


def install_libtensorflow() -> Path:
    prefix = output_of(ROOT / "tools/env.sh", ROOT / "bench/libtensorflow-environment.yml")
    return Path(prefix, "lib/libtensorflow.so")


def install_pytorch() -> Path:
    prefix = output_of(ROOT / "tools/env.sh", ROOT / "bench/pytorch-environment.yml")
    return Path(prefix, "bin/python")


def print_conditions(threads: int, rounds: int) -> None:
    cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    print(f"{cpu}, {threads} threads, the best of {rounds} rounds.\n")


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print()


def judged(ratio: float, met: bool) -> str:
    return f"{ratio:.2f}x" + ("" if met else " (missed)")


def model_file(model: Path) -> Path:
    return model / ("frozen.pb" if (model / "frozen.pb").exists() else "model.onnx")


def time_models(
    models: list[Path], python: Path, threads: int, rounds: int
) -> dict[Path, dict[str, Any]]:
    """For each model and engine, the lowest value of each figure."""
    best: dict[Path, dict[str, Any]] = defaultdict(dict)
    for model in models:
        unable = "TensorFlow" if model_file(model).suffix == ".onnx" else "ONNX Runtime"
        for engine in [engine for engine in ENGINES if engine != unable] * rounds:
            turn = json.loads(
                output_of(python, ROOT / "bench/time_model.py", engine, model, threads)
            )
            print(f"{model.name} on {engine}: {turn['median_ms']:.2f} ms", file=sys.stderr)
            if not turn["error"] <= LARGEST_ERROR:
                sys.exit(f"{engine} gets {model.name} wrong, by {turn['error']:.2g} of its range")
            earlier = best[model].get(engine, turn)
            best[model][engine] = {name: min(turn[name], earlier[name]) for name in turn}
    return best


def report_speed(best: dict[Path, dict[str, Any]]) -> None:
    rows, leads = [], []
    versions: dict[str, str] = {}
    for model, turns in best.items():
        times = {engine: turn["median_ms"] for engine, turn in turns.items()}
        versions |= {engine: turn.get("version", "") for engine, turn in turns.items()}
        leads.append(min(ms for engine, ms in times.items() if engine != "Weir") / times["Weir"])
        target = LEADS.get(model.name.lower().replace("_", ""), 1)
        cells = [f"{times[engine]:.1f}" if engine in times else "" for engine in ENGINES]
        lead = judged(leads[-1], leads[-1] >= target)
        rows.append([model.name, *cells, lead, f"{target}x", f"{turns['Weir']['error']:.1e}"])
    names = [f"{engine} {versions.get(engine, '')}".strip() + ", ms" for engine in ENGINES]
    print_table(["Model", *names, "Speed over the fastest", "Target", "Weir's error"], rows)
    mean = statistics.geometric_mean(leads)
    print(f"Geometric mean (target: {MEAN_LEAD}): {judged(mean, mean >= MEAN_LEAD)}\n")


def report_start(best: dict[Path, dict[str, Any]]) -> None:
    rows = []
    for model, turns in best.items():
        weir, peer = turns["Weir"], turns.get("ONNX Runtime")
        cells = [
            f"{weir[figure]:.0f}" + (f", {peer[figure]:.0f}" if peer else "")
            for figure in ("start_ms", "peak_rss_mb")
        ]
        heap = weir["heap_mb"] * 2**20 / model_file(model).stat().st_size
        rows.append([model.name, *cells, f"{heap:.2f}x"])
    both = "(Weir, ONNX Runtime)"
    figures = [f"Loading and the first run, ms {both}", f"Peak memory, MiB {both}"]
    print_table(["Model", *figures, "Weir's heap over the file's size"], rows)


def time_small_graphs(libtensorflow: Path, threads: int, rounds: int) -> dict[str, float]:
    """Each benchmark's lowest time, in microseconds."""
    programs = [
        [ROOT / "bazel-bin/bench/weir_bench"],
        [ROOT / "bazel-bin/bench/libtensorflow_bench", libtensorflow],
    ]
    flags = ["--benchmark_format=json", "--benchmark_time_unit=us", "--benchmark_min_time=0.2s"]
    best: dict[str, float] = {}
    for program in programs * rounds:
        report = json.loads(output_of(*program, *flags, WEIR_BENCH_THREADS=str(threads)))
        for result in report["benchmarks"]:
            name = result["name"].removesuffix("/real_time")
            if "error_message" in result:
                sys.exit(f"{name}: {result['error_message']}")
            best[name] = min(result["real_time"], best.get(name, result["real_time"]))
    return best


def report_small_graphs(times: dict[str, float]) -> None:
    rows = []
    for name, target in SPEED_UPS.items():
        case = name.partition("/")[2]
        peers = [times[f"tf/{case}"], times[f"tf_caller/{case}"]]
        ratios = [judged(peer / times[name], peer / times[name] >= target) for peer in peers]
        rows.append([name, *(f"{us:.4g}" for us in (times[name], *peers)), *ratios, f"{target}x"])
    header = ["Case", "Weir, µs", "libtensorflow, µs", "The same on the calling thread, µs"]
    print_table([*header, "Speed over the first", "Speed over the second", "Target"], rows)
    add, copy = times["plan/add_one/4MiB"], times["memcpy/4MiB"]
    print(f"x + 1 on 4 MiB takes {add:.0f} µs, and memcpy {copy:.0f} µs", end=" ")
    print(f"(target: at most 1.5x): {judged(add / copy, add <= 1.5 * copy)}\n")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="?", type=Path, metavar="MODELS")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="time just these models")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--python", type=Path, help="one that has the peers already")
    parser.add_argument("--libtensorflow", type=Path, help="a libtensorflow.so to use")
    args = parser.parse_args()

    folders = sorted(args.models.resolve().iterdir()) if args.models else []
    models = [m for m in folders if model_file(m).exists() and m.name in (args.only or [m.name])]
    if args.models and not models:
        parser.error(f"{args.models} has no such models")

    output_of(ROOT / "bazelw", "build", "//tools:weir", *([] if args.only else ["//bench/..."]))
    print_conditions(args.threads, args.rounds)
    if models:
        best = time_models(models, args.python or install_python_peers(), args.threads, args.rounds)
        report_speed(best)
        report_start(best)
    if not args.only:
        libtensorflow = args.libtensorflow or install_libtensorflow()
        report_small_graphs(time_small_graphs(libtensorflow, args.threads, args.rounds))


if __name__ == "__main__":
    main()
