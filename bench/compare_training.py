#!/usr/bin/env python3
"""Times a training step on Weir, PyTorch and TensorFlow in turns, and prints Markdown tables.

Every engine starts from the same weights and sees the same batches, and its first losses must be
Weir's. The peers are installed once, outside the build. Each turn is a process of its own, and each
figure is the best of the rounds.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from compare import (
    ROOT,
    install_python_peers,
    install_pytorch,
    judged,
    output_of,
    print_conditions,
    print_table,
)

# How many times faster than its fastest peer Weir is meant to be.
SPEED_UPS = {"perceptron": 2.0, "convnet": 2.0, "resnet20": 1.2}
PEERS = ("PyTorch", "PyTorch, channels last", "TensorFlow", "TensorFlow, XLA")
LARGEST_ERROR = 0.02  # As a part of the loss. Rounding grows from one step to the next.

# Otherwise malloc gives large tensors back to the system, and PyTorch faults them in on each step.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**30), "MALLOC_TRIM_THRESHOLD_": str(2**32)}

Turn = dict[str, Any]


def time_network(
    network: str, commands: dict[str, list[object]], threads: int, rounds: int
) -> dict[str, Turn]:
    """For each engine, the figures of the round with the lowest median. Weir goes first."""
    best: dict[str, Turn] = {}
    with tempfile.TemporaryDirectory() as folder:
        for engine in list(commands) * rounds:
            turn = json.loads(output_of(*commands[engine], network, folder, threads, **KEEP_MEMORY))
            print(f"{network} on {engine}: {turn['median_ms']:.4g} ms", file=sys.stderr)
            losses = best.get("Weir", turn)["losses"]
            errors = [abs(a / b - 1) for a, b in zip(turn["losses"], losses, strict=True)]
            if not all(error <= LARGEST_ERROR for error in errors) or not losses[-1] < losses[0]:
                sys.exit(f"The losses are {losses} on Weir and {turn['losses']} on {engine}")
            turns = turn | {"error": max(errors)}, best.get(engine)
            best[engine] = min(filter(None, turns), key=lambda figures: figures["median_ms"])
    return best


def report(best: dict[str, dict[str, Turn]]) -> None:
    times, memory = [], []
    for network, turns in best.items():
        ms, mb = ([turn[key] for turn in turns.values()] for key in ("median_ms", "peak_rss_mb"))
        lead, target = min(ms[1:]) / ms[0], SPEED_UPS[network]
        error = max(turn["error"] for turn in turns.values())
        remarks = judged(lead, lead >= target), f"{target}x", f"{error:.1e}"
        times.append([network, *(f"{time:.4g}" for time in ms), *remarks])
        share = mb[0] / min(mb[1:])
        memory.append([network, *(f"{size:.0f}" for size in mb), judged(share, share <= 1)])
    engines = [f"{engine} {turn.get('version', '')}".strip() for engine, turn in turns.items()]
    print_table(["Step, ms", *engines, "Speed over the fastest", "Target", "Loss error"], times)
    print_table(["Peak memory, MiB", *engines, "Weir's over the least (target: 1)"], memory)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", nargs="+", choices=SPEED_UPS, default=list(SPEED_UPS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--python", type=Path, help="one that has TensorFlow already")
    args = parser.parse_args()

    output_of(ROOT / "bazelw", "build", "//bench:training_bench")
    pytorch, tensorflow = install_pytorch(), args.python or install_python_peers()
    commands: dict[str, list[object]] = {"Weir": [ROOT / "bazel-bin/bench/training_bench"]}
    for peer in PEERS:
        python = pytorch if peer.startswith("PyTorch") else tensorflow
        commands[peer] = [python, ROOT / "bench/time_training.py", peer]
    print_conditions(args.threads, args.rounds)
    report({name: time_network(name, commands, args.threads, args.rounds) for name in args.only})


if __name__ == "__main__":
    main()
