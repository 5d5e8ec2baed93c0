#!/usr/bin/env python3
"""Times Weir and its peers in turns, and prints Markdown tables with each ratio beside its target.

MODELS has a folder for each model. It holds frozen.pb or model.onnx, which is fed at `input` and
fetched at `logits`, an input.npy, and the logits.npy that every engine must reproduce.

The peers are installed once, outside the build: TensorFlow, ONNX Runtime and OpenVINO from PyPI, and
libtensorflow from conda-forge. Each engine keeps the model loaded in a process of its own, and they
take short turns. A speed is the median of the rounds' ratios, so a machine's drift cancels.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from chart import Bar, bar_chart
from turns import Resident, speed_ratios, take_turns

ROOT = Path(__file__).resolve().parent.parent
NAMES = {
    "weir": "Weir",
    "tensorflow": "TensorFlow",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
}
PEERS = list(NAMES)[1:]
READERS = {".pb": ("tensorflow", "openvino"), ".onnx": ("onnxruntime", "openvino")}
LARGEST_ERROR = 1e-3  # As a part of the largest logit.

# How many times faster than its fastest peer Weir is meant to be, at batch 1 on 2 threads.
LEAD = 1.2
MEAN_LEAD = 1.6

# Weir's benchmark, and how many times faster than libtensorflow it is meant to be.
SPEED_UPS = {
    **{f"plan/feed_fetch/{size}": 40 for size in ("4B", "4KiB", "4MiB")},
    **{f"session/feed_fetch/{size}": 15 for size in ("4B", "4KiB", "4MiB")},
    **{f"c_api/feed_fetch/{size}": 15 for size in ("4B", "4KiB", "4MiB")},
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
    packages = ["tensorflow-cpu", "onnxruntime", "onnxruntime-genai", "openvino", "onnx", "numpy"]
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


def cpu_name() -> str:
    return str(re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0])


def print_conditions(threads: int, rounds: int) -> None:
    print(f"{cpu_name()}, {threads} threads, the best of {rounds} rounds.\n")


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print()


def judged(ratio: float, met: bool) -> str:
    return f"{ratio:.2f}x" + ("" if met else " (missed)")


def model_file(model: Path) -> Path:
    return model / ("frozen.pb" if (model / "frozen.pb").exists() else "model.onnx")


def peers_for(model: Path, args: argparse.Namespace) -> list[str]:
    """Of the peers, only ONNX Runtime is timed with callers that share a session."""
    able = [peer for peer in READERS[model_file(model).suffix] if peer in args.peers]
    return [peer for peer in able if args.callers == 1 or peer == "onnxruntime"]


@dataclass
class Race:
    """One model's engines, after their turns."""

    model: Path
    engines: dict[str, Resident]
    target: float

    def ratios(self) -> list[float]:
        """Weir's speed in each round, over that of the peer that it leads by least."""
        weir, *peers = self.engines.values()
        return min((speed_ratios(weir, peer) for peer in peers), key=statistics.median)

    def lead(self) -> float:
        return statistics.median(self.ratios())

    def middle_half(self) -> tuple[float, float]:
        ratios = sorted(self.ratios())
        return ratios[len(ratios) // 4], ratios[-1 - len(ratios) // 4]


def start_engine(engine: str, model: Path, args: argparse.Namespace) -> Resident:
    program = (
        [ROOT / "bazel-bin/bench/time_model"]
        if engine == "weir"
        else [args.python, ROOT / "bench/time_model.py", engine]
    )
    command = [*program, model_file(model), args.threads, args.callers]
    earlier = []
    for _ in range(args.starts - 1 if engine in ("weir", "onnxruntime") else 0):
        with Resident(command) as resident:
            earlier.append(resident.figures["start_ms"])
    resident = Resident(command)
    resident.figures["start_ms"] = min([resident.figures["start_ms"], *earlier])
    return resident


def time_model(model: Path, args: argparse.Namespace) -> Race:
    model_file(model).read_bytes()  # So that the first engine does not wait for the disk.
    with ExitStack() as stack:
        engines = {}
        for name in ("weir", *peers_for(model, args)):
            engines[name] = stack.enter_context(start_engine(name, model, args))
            if not (error := engines[name].figures["error"]) <= LARGEST_ERROR:
                sys.exit(f"{NAMES[name]} gets {model.name} wrong, by {error:.2g} of its range")
        take_turns(list(engines.values()), args.callers, args.rounds, args.seconds)
    has_lead = (engines["weir"].figures["batch"], args.threads, args.callers) == (1, 2, 1)
    target = LEAD if has_lead else 1
    race = Race(model, engines, target)
    times = ", ".join(f"{NAMES[name]} {e.median_ms():.2f} ms" for name, e in engines.items())
    rounds = len(race.ratios())
    print(f"{model.name}: {race.lead():.2f}x in {rounds} rounds ({times})", file=sys.stderr)
    return race


def conditions_of(races: list[Race], args: argparse.Namespace) -> str:
    batches = sorted({race.engines["weir"].figures["batch"] for race in races})
    threads = "1 thread" if args.threads == 1 else f"{args.threads} threads"
    callers = f", {args.callers} callers sharing a session" if args.callers > 1 else ""
    return f"{cpu_name()}, batch {' or '.join(map(str, batches))}, {threads}{callers}"


def mean_of(races: list[Race]) -> Bar:
    """Its target holds only where the models' own do."""
    target = MEAN_LEAD if any(race.target > 1 for race in races) else 1
    return Bar("Geometric mean", statistics.geometric_mean(race.lead() for race in races), target)


def report_speed(races: list[Race], callers: int) -> None:
    """One caller's figure is the time of a run, and that of several is their throughput."""
    versions = {n: e.figures.get("version", "") for race in races for n, e in race.engines.items()}
    engines = [name for name in NAMES if name in versions]
    rows = []
    for race in races:
        times = {name: engine.median_ms() for name, engine in race.engines.items()}
        figures = {name: f"{ms if callers == 1 else 1000 / ms:.1f}" for name, ms in times.items()}
        rows.append(
            [
                race.model.name,
                *(figures.get(name, "") for name in engines),
                judged(race.lead(), race.lead() >= race.target),
                "{:.2f} to {:.2f}".format(*race.middle_half()),
                f"{race.target}x",
                f"{race.engines['weir'].figures['error']:.1e}",
            ]
        )
    unit = "ms" if callers == 1 else "runs/s"
    names = [f"{NAMES[name]} {versions[name]}".strip() + f", {unit}" for name in engines]
    speed = ["Speed over the fastest", "Middle half of the rounds", "Target"]
    print_table(["Model", *names, *speed, "Weir's error"], rows)
    mean = mean_of(races)
    print(f"{mean.label} (target: {mean.target}): {judged(mean.value, mean.value >= mean.target)}")
    print()


def report_start(races: list[Race]) -> None:
    rows = []
    for race in races:
        weir, peer = race.engines["weir"].figures, race.engines.get("onnxruntime")
        cells = [
            f"{weir[figure]:.0f}" + (f", {peer.figures[figure]:.0f}" if peer else "")
            for figure in ("start_ms", "peak_rss_mb")
        ]
        heap = weir["heap_mb"] * 2**20 / model_file(race.model).stat().st_size
        rows.append([race.model.name, *cells, f"{heap:.2f}x"])
    both = "(Weir, ONNX Runtime)"
    figures = [f"Loading and the first run, ms {both}", f"Peak memory, MiB {both}"]
    print_table(["Model", *figures, "Weir's heap over the file's size"], rows)


def chart_of(races: list[Race], conditions: str) -> str:
    formats = {".pb": "GraphDef", ".onnx": "ONNX"}
    bars = [
        Bar(f"{r.model.name} ({formats[model_file(r.model).suffix]})", r.lead(), r.target)
        for r in sorted(races, key=Race.lead, reverse=True)
    ]
    peers = [NAMES[peer] for peer in PEERS if any(peer in race.engines for race in races)]
    title = f"Weir's speed over {'the fastest of ' if peers[1:] else ''}{', '.join(peers)}"
    return bar_chart(title, conditions, bars, mean_of(races))


def time_small_graphs(libtensorflow: Path, threads: int, rounds: int) -> dict[str, float]:
    """Each benchmark's lowest time, in microseconds."""
    through_c = ROOT / "bazel-bin/bench/libtensorflow_bench"
    weir_c = ROOT / "bazel-bin/c/libweir_c.so"
    # Each with the name for the results that the program calls "tf".
    programs: list[tuple[str, list[object]]] = [
        ("", [ROOT / "bazel-bin/bench/weir_bench"]),
        ("tf", [through_c, libtensorflow]),
        ("c_api", [through_c, weir_c, "--benchmark_filter=^tf/feed_fetch"]),
    ]
    flags = ["--benchmark_format=json", "--benchmark_time_unit=us", "--benchmark_min_time=0.2s"]
    best: dict[str, float] = {}
    for library, program in programs * rounds:
        report = json.loads(output_of(*program, *flags, WEIR_BENCH_THREADS=str(threads)))
        for result in report["benchmarks"]:
            name = result["name"].removesuffix("/real_time").replace("tf/", f"{library}/")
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
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--callers", type=int, default=1, help="threads that share one session")
    parser.add_argument("--seconds", type=float, default=12, help="of turns, for each model")
    parser.add_argument("--rounds", type=int, default=3, help="at least this many")
    parser.add_argument("--starts", type=int, default=1, help="report the quickest of this many")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="draw the models' speeds")
    parser.add_argument("--no-small-graphs", action="store_true", help="time only the models")
    parser.add_argument("--python", type=Path, help="one that has the peers already")
    parser.add_argument("--libtensorflow", type=Path, help="a libtensorflow.so to use")
    args = parser.parse_args()
    if min(args.threads, args.callers, args.rounds, args.starts) < 1:
        parser.error("--threads, --callers, --rounds and --starts must be at least 1")

    folders = sorted(args.models.resolve().iterdir()) if args.models else []
    models = [m for m in folders if model_file(m).exists() and m.name in (args.only or [m.name])]
    models = [model for model in models if peers_for(model, args)]
    if args.models and not models:
        parser.error(f"{args.models} has no such models that these peers can run")

    small_graphs = not (args.only or args.no_small_graphs)
    small = ["//bench:weir_bench", "//bench:libtensorflow_bench", "//c:libweir_c.so"]
    output_of(ROOT / "bazelw", "build", "//bench:time_model", *(small if small_graphs else []))
    if models:
        args.python = args.python or install_python_peers()
        races = [time_model(model, args) for model in models]
        conditions = conditions_of(races, args)
        print(f"{conditions}.\n")
        report_speed(races, args.callers)
        report_start(races)
        if args.chart:
            args.chart.write_text(chart_of(races, conditions))
    if small_graphs:
        libtensorflow = args.libtensorflow or install_libtensorflow()
        print_conditions(args.threads, args.rounds)
        report_small_graphs(time_small_graphs(libtensorflow, args.threads, args.rounds))


if __name__ == "__main__":
    main()
