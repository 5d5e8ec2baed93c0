"""Races one model that networks.py has exported against ONNX Runtime on the CPU, at batch 1.

ONNX Runtime has no bfloat16 on x86, so Weir in bfloat16 races its float32.
"""

import argparse
import os
import sys
from pathlib import Path

import numpy as np
from racing import RACER, compete, new_parser, recorded, set_times
from report import Row
from turns import Resident

TOLERANCES = {"full": 1e-3, "bf16": 5e-2}


def race(args: argparse.Namespace, threads: int, precision: str, row: Row) -> None:
    model = args.folder / "model.onnx"
    options = [f"--model={model}", f"--precision={precision}", f"--threads={threads}"]
    timer = Path(__file__).with_name("time_model.py")
    with (
        Resident([RACER, args.folder, *options]) as weir,
        Resident([sys.executable, timer, "onnxruntime", model, threads, 1]) as peer,
    ):
        actual, expected = (np.load(args.folder / f"{name}.npy") for name in ("output", "logits"))
        error = np.abs(actual - expected).max() / np.abs(expected).max()
        row.note = f"error {error:.1e}, ONNX Runtime's {peer.figures['error']:.1e}"
        if not error <= TOLERANCES[precision]:
            row.fault = "a wrong answer"
        compete([weir, peer], args.rehearse)
        set_times(row, weir, peer)


def main() -> None:
    args = new_parser(__doc__).parse_args()
    cores = len(os.sched_getaffinity(0))
    for threads in [1] if args.rehearse else sorted({min(count, cores) for count in (4, 8, 16)}):
        for precision in TOLERANCES:
            row = Row(f"{args.name} on {threads} of the CPU's threads, {precision}", target=1.0)
            with recorded(args.results, row):
                race(args, threads, precision, row)


if __name__ == "__main__":
    main()
