#!/usr/bin/env python3
"""Times the training steps of transformers on Weir and PyTorch in turns, and prints a table.

Both start from the same weights and see the same batches, and their first losses must agree. MODEL
is the ONNX file of all-MiniLM-L6-v2. Each turn is a process of its own. A time is the median of the
rounds, and the lead is the median of their ratios.
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

from compare import ROOT, cpu_name, install_pytorch, output_of, print_table
from compare_training import KEEP_MEMORY

LARGEST_ERROR = 1e-3
# The options of transformer_bench, and the steps whose losses are compared.
WORKS = {
    "gpt128": (["--tokens=128"], 5),
    "gpt512": (["--tokens=512"], 2),
    "gpt512_recomputed": (["--tokens=512", "--recompute"], 2),
    "minilm": (["--tokens=32"], 20),
    "minilm_lora": (["--tokens=32", "--lora"], 20),
}


def race(name: str, args: argparse.Namespace) -> list[str]:
    options, checked = WORKS[name]
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as folder:
        weir = [ROOT / "bazel-bin/bench/transformer_bench", *options, f"--folder={folder}"]
        weir += [f"--checked_steps={checked}", f"--threads={args.threads}"]
        weir += [f"--model={args.model}"] * name.startswith("minilm")
        pytorch = [args.python, ROOT / "bench/time_transformers.py", folder, args.threads, checked]
        for _ in range(args.rounds):
            ours.append(json.loads(output_of(*weir)))
            theirs.append(json.loads(output_of(*pytorch, **KEEP_MEMORY)))
    error = max(abs(a - b) for a, b in zip(ours[0]["losses"], theirs[0]["losses"], strict=True))
    if not error <= LARGEST_ERROR:
        sys.exit(f"The losses are {ours[0]['losses']} on Weir and {theirs[0]['losses']} on PyTorch")
    lead = statistics.median(
        b["median_ms"] / a["median_ms"] for a, b in zip(ours, theirs, strict=True)
    )

    def cells(key: str) -> list[str]:
        return [f"{statistics.median(turn[key] for turn in turns):.0f}" for turns in (ours, theirs)]

    return [name, *cells("median_ms"), f"{lead:.2f}x", *cells("peak_rss_mb"), f"{error:.0e}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=lambda path: Path(path).resolve(), metavar="MODEL")
    parser.add_argument("--only", nargs="+", choices=WORKS, default=list(WORKS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    output_of(ROOT / "bazelw", "build", "//bench:transformer_bench")
    args.python = install_pytorch()
    rows = [race(name, args) for name in args.only]
    print(f"{cpu_name()}, {args.threads} threads, {args.rounds} rounds.\n")
    times, memory = ["Weir, ms", "PyTorch, ms", "Lead"], ["Weir, MiB", "PyTorch, MiB"]
    print_table(["", *times, *memory, "Loss error"], rows)


if __name__ == "__main__":
    main()
