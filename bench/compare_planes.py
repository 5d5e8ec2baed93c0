#!/usr/bin/env python3
"""Times the image primitives and PyTorch's in turns on one thread, and prints a Markdown table.

PyTorch is installed once from conda-forge, outside the build. Each figure is the best of the rounds.
"""

import argparse
import json
from collections import defaultdict

from compare import ROOT, install_pytorch, judged, output_of, print_table

LARGEST = "100x100"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    output_of(ROOT / "bazelw", "build", "//bench:planes_bench")
    python = install_pytorch()
    flags = ["--benchmark_format=json", "--benchmark_time_unit=us", "--benchmark_min_time=0.05s"]
    turns: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(args.rounds):
        report = json.loads(output_of(ROOT / "bazel-bin/bench/planes_bench", *flags))
        for result in report["benchmarks"]:
            if "error_message" in result:
                parser.exit(1, f"{result['name']}: {result['error_message']}\n")
            way, _, case = result["name"].partition("/")
            turns[case][way].append(result["real_time"])
        script = ROOT / "bench/time_pytorch_planes.py"
        peer = json.loads(output_of(python, script, *turns))
        for case, time in peer["times"].items():
            turns[case]["pytorch"].append(time)

    rows = []
    for case, ways in turns.items():
        function, plan, pytorch = (min(ways[way]) for way in ("function", "plan", "pytorch"))
        largest = case.endswith(LARGEST)
        target = 10 if largest and case.startswith("pool") else 3
        remarks = []
        if largest:
            remarks.append(f"plan {judged(plan / function, plan < 1.1 * function)} the function")
        if largest and "layer" in ways and "float32" in case:
            lead = pytorch / min(ways["layer"])
            remarks.append(f"as a layer of one channel, {judged(lead, lead >= 20)} PyTorch's speed")
        if largest and "memcpy" in ways:
            copy = min(ways["memcpy"])
            remarks.append(f"{judged(function / copy, function <= 1.5 * copy)} a memcpy")
        times = (f"{us:.4g}" for us in (function, plan, pytorch))
        speed = judged(pytorch / function, pytorch >= target * function)
        rows.append([case, *times, speed, f"{target}x", ", ".join(remarks)])
    ways_timed = ["Function, µs", "Plan, µs", f"PyTorch {peer['version']}, µs"]
    print_table(["Case", *ways_timed, "Function's speed", "Target", "Time against"], rows)


if __name__ == "__main__":
    main()
