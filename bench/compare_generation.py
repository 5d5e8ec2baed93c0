#!/usr/bin/env python3
"""Times a decoder on Weir, ONNX Runtime, onnxruntime-genai and llama.cpp, and prints a table.

MODEL is an ONNX file from onnxruntime-genai's builder. In each round every engine starts afresh,
takes a prompt, and makes some tokens. llama.cpp is timed if its llama-bench is given, with a GGUF
file of the same shapes and bits.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path
from typing import Any

from compare import ROOT, cpu_name, install_python_peers, output_of, print_table

Figures = dict[str, Any]
NAMES = {
    "weir": "Weir",
    "onnxruntime": "ONNX Runtime",
    "genai": "onnxruntime-genai",
    "llama": "llama.cpp",
}
MEASURES = {
    "token_ms": "A token, ms",
    "prompt_ms": "The prompt, ms",
    "start_ms": "Loading and the first token, ms",
    "peak_rss_mb": "Peak MiB",
}


def llama(length: int, args: argparse.Namespace) -> Figures:
    def milliseconds(*words: object) -> float:
        common = [args.llama_bench, "-m", args.gguf, "-t", args.threads, "-r", 2, "-o", "json"]
        return float(min(json.loads(output_of(*common, *words))[0]["samples_ns"])) / 1e6

    tokens = milliseconds("-p", 0, "-d", length, "-n", args.tokens)
    return {"prompt_ms": milliseconds("-p", length, "-n", 0), "token_ms": tokens / args.tokens}


def run(engine: str, prompt: Path, length: int, args: argparse.Namespace) -> Figures:
    if engine == "llama":
        return llama(length, args)
    if engine != "weir":
        words = [engine, args.model, prompt, args.tokens, args.threads]
        return dict(json.loads(output_of(args.python, ROOT / "bench/time_generation.py", *words)))
    words = ["--prompt", prompt, "--tokens", args.tokens, "--threads", args.threads, "--json"]
    figures = json.loads(output_of(ROOT / "bazel-bin/tools/weir", "generate", args.model, *words))
    return dict(figures, start_ms=figures["load_ms"] + figures["prompt_ms"])


def race(length: int, engines: list[str], args: argparse.Namespace) -> list[list[str]]:
    rounds: dict[str, list[Figures]] = {engine: [] for engine in engines}
    with tempfile.TemporaryDirectory() as folder:
        prompt = Path(folder, "prompt.npy")
        save = f"import numpy; numpy.save({str(prompt)!r}, numpy.arange({length}) % 97 * 31 + 200)"
        output_of(args.python, "-c", save)
        for number in range(args.rounds):
            for engine in engines[:: -1 if number % 2 else 1]:
                rounds[engine].append(run(engine, prompt, length, args))
    rows = []
    for measure, title in MEASURES.items():
        lists = {e: [f[measure] for f in rounds[e]] for e in engines if measure in rounds[e][0]}
        cells = [f"{statistics.median(lists[e]):.4g}" if e in lists else "" for e in engines]
        lead = min(
            statistics.median(b / a for a, b in zip(lists["weir"], own, strict=True))
            for engine, own in lists.items()
            if engine != "weir"
        )
        rows.append([str(length), title, *cells, f"{lead:.2f}x"])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=lambda path: Path(path).resolve(), metavar="MODEL")
    parser.add_argument("--llama-bench", type=lambda path: Path(path).resolve())
    parser.add_argument("--gguf", type=lambda path: Path(path).resolve())
    parser.add_argument("--prompts", type=int, nargs="+", default=[128, 1024])
    parser.add_argument("--tokens", type=int, default=48)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    if (args.llama_bench is None) != (args.gguf is None):
        parser.error("--llama-bench and --gguf go together")
    args.python = install_python_peers()
    output_of(ROOT / "bazelw", "build", "//tools:weir")
    engines = [engine for engine in NAMES if engine != "llama" or args.gguf]
    rows = [row for length in args.prompts for row in race(length, engines, args)]
    print(f"{cpu_name()}, {args.threads} threads, the median of {args.rounds} rounds.\n")
    print_table(["Prompt", "", *(NAMES[engine] for engine in engines), "Weir's lead"], rows)


if __name__ == "__main__":
    main()
