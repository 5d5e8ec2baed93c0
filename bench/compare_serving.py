#!/usr/bin/env python3
"""Times models that carry their own preprocessing, and prints Markdown tables.

SavedModels run through the C API on one thread, in Weir's library and in libtensorflow, in turns.
An ensemble of trees runs in Weir and in ONNX Runtime. The models are written in MODELS, once.
"""

import argparse
import json
import statistics
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from compare import (
    ROOT,
    Race,
    cpu_name,
    install_libtensorflow,
    install_python_peers,
    judged,
    output_of,
    print_table,
)
from compare_onnx import check
from turns import Resident, take_turns

TARGETS = {"1": 5, "256": 2}  # By batch.
TREE_TARGET = 1.5


def race(model: Path, commands: dict[str, Sequence[object]], seconds: float) -> Race:
    with ExitStack() as stack:
        engines = {name: stack.enter_context(Resident(words)) for name, words in commands.items()}
        take_turns(list(engines.values()), 1, 6, seconds)
    return Race(model, engines, 1)


def race_served(model: Path, batch: str, peer: Path, seconds: float) -> Race:
    requests = json.loads((model / "requests.json").read_text())[batch]
    libraries = {"weir": ROOT / "bazel-bin/c/libweir_c.so", "libtensorflow": peer}
    with tempfile.TemporaryDirectory() as folder:
        program = ROOT / "bazel-bin/bench/time_serving"
        done = race(
            model,
            {
                name: [program, library, model, Path(folder, name), *requests]
                for name, library in libraries.items()
            },
            seconds,
        )
        check(model.name, *(Path(folder, name) for name in libraries))
    return done


def cells_of(done: Race, target: float) -> list[str]:
    times = [f"{1000 * engine.median_ms():,.1f}" for engine in done.engines.values()]
    return [*times, judged(done.lead(), done.lead() >= target)]


def compare_served(models: Path, peer: Path, seconds: float) -> None:
    rows = [
        [name, batch, *cells_of(race_served(models / name, batch, peer, seconds), target)]
        for name in ("text_classifier", "tabular", "examples")
        for batch, target in TARGETS.items()
    ]
    print_table(["Model", "Batch", "Weir, µs", "libtensorflow, µs", "Speed"], rows)
    loads = [race_served(models / "million_words", "256", peer, 0).engines for _ in range(3)]
    for name in loads[0]:
        took = statistics.median(engines[name].figures["start_ms"] for engines in loads)
        print(f"A million words load and answer in {took:.0f} ms in {name}.")
    print()


def compare_trees(models: Path, python: Path, threads: int, seconds: float) -> None:
    rows = []
    for folder in sorted((models / "forest").iterdir()):
        words = [folder / "model.onnx", threads, 1]
        done = race(
            folder,
            {
                "weir": [ROOT / "bazel-bin/bench/time_model", *words],
                "onnxruntime": [python, ROOT / "bench/time_model.py", "onnxruntime", *words],
            },
            seconds,
        )
        if not (error := done.engines["weir"].figures["error"]) <= 1e-4:
            sys.exit(f"Weir gets the trees wrong, by {error:.2g} of their range")
        rows.append([folder.name, *cells_of(done, TREE_TARGET)])
    print_table([f"Rows, on {threads} threads", "Weir, µs", "ONNX Runtime, µs", "Speed"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", type=Path)
    parser.add_argument("--threads", type=int, default=2, help="for the trees")
    parser.add_argument("--seconds", type=float, default=4, help="for each row")
    args = parser.parse_args()

    output_of(
        ROOT / "bazelw", "build", "//bench:time_serving", "//bench:time_model", "//c:libweir_c.so"
    )
    python, models = install_python_peers(), args.models.resolve()
    if not models.exists():
        output_of(python, ROOT / "bench/make_serving_models.py", models)
    print(f"{cpu_name()}\n")
    compare_served(models, install_libtensorflow(), args.seconds)
    compare_trees(models, python, args.threads, args.seconds)


if __name__ == "__main__":
    main()
