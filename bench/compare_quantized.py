#!/usr/bin/env python3
"""Times quantised ONNX models on Weir, ONNX Runtime and OpenVINO in turns, and prints a table.

MODELS has a folder for each, with model.onnx and a NAME.npy for each input. A quantised model's name
ends in _int8, _q4, _qdq, _qoperator or _fp16. The folder of its float original has the same name
without that, or with _float, and has that model's logits.npy or last_hidden_state.npy.

One rounding to 8 bits can tip many others, so an engine is right if it is not much further from the
float original than ONNX Runtime is. A peer that cannot load a model, or is wrong, is left out.
"""

import argparse
import re
import statistics
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from compare import NAMES, ROOT, Race, cpu_name, install_python_peers, output_of, print_table
from turns import Failed, Resident, take_turns

ENGINES = ("weir", "onnxruntime", "openvino")
SUFFIX = re.compile(r"_(int8|q4|qdq|qoperator|fp16)$")


def float_answer(model: Path) -> Path:
    base = SUFFIX.sub("", model.name)
    for folder in (base, f"{base}_float"):
        for output in ("logits", "last_hidden_state"):
            if (path := model.with_name(folder) / f"{output}.npy").exists():
                return path
    sys.exit(f"{model.name} has no float original beside it")


def race(model: Path, args: argparse.Namespace) -> Race:
    words = [model / "model.onnx", args.threads, 1, float_answer(model)]
    script = [args.python, ROOT / "bench/time_model.py"]
    with ExitStack() as stack:
        engines = {
            "weir": stack.enter_context(Resident([ROOT / "bazel-bin/bench/time_model", *words])),
            "onnxruntime": stack.enter_context(Resident([*script, "onnxruntime", *words])),
        }
        allowed = 2 * engines["onnxruntime"].figures["error"] + 1e-3
        if not (error := engines["weir"].figures["error"]) <= allowed:
            sys.exit(f"Weir gets {model.name} wrong, by {error:.2g} of its range")
        with suppress(Failed):
            openvino = stack.enter_context(Resident([*script, "openvino", *words]))
            if openvino.figures["error"] <= allowed:
                engines["openvino"] = openvino
        take_turns(list(engines.values()), 1, args.rounds, args.seconds)
    return Race(model, engines, 1)


def row_of(done: Race) -> list[str]:
    both = [done.engines[name].figures for name in ENGINES[:2]]
    return [
        done.model.name,
        *(f"{done.engines[n].median_ms():.2f}" if n in done.engines else "" for n in ENGINES),
        f"{done.lead():.2f}x",
        "{:.2f} to {:.2f}".format(*done.middle_half()),
        ", ".join(f"{figures['peak_rss_mb']:.0f}" for figures in both),
        ", ".join(f"{figures['error']:.3f}" for figures in both),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", type=Path, metavar="MODELS")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="time just these, float or not")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=12, help="of turns, for each model")
    parser.add_argument("--rounds", type=int, default=3, help="at least this many")
    parser.add_argument("--python", type=Path, help="one that has the peers already")
    args = parser.parse_args()
    folders = sorted(args.models.resolve().iterdir())
    models = [m for m in folders if (m.name in args.only if args.only else SUFFIX.search(m.name))]
    if not models:
        parser.error(f"{args.models} has no such models")

    output_of(ROOT / "bazelw", "build", "//bench:time_model")
    args.python = args.python or install_python_peers()
    races = [race(model, args) for model in models]
    versions = {n: e.figures.get("version", "") for done in races for n, e in done.engines.items()}
    times = [f"{NAMES[name]} {versions.get(name, '')}".strip() + ", ms" for name in ENGINES]
    pairs = [f"{what} (Weir, ONNX Runtime)" for what in ("Peak MiB", "Distance from float")]
    print(f"{cpu_name()}, {args.threads} threads.\n")
    header = ["Model", *times, "Speed over the fastest", "Middle half of the rounds", *pairs]
    print_table(header, [row_of(done) for done in races])
    print(f"Geometric mean: {statistics.geometric_mean(done.lead() for done in races):.2f}x")


if __name__ == "__main__":
    main()
