"""Runs the GPU's tests and then its races, in parts of under 9 minutes, the most telling first.

It goes on after a failure. The folder --out gets the table as report.md, all that was printed as
log.txt, and any tuning profiles as profiles.tar. Parts that are run apart add to the same table.
The status is 1 if anything failed or gave a wrong answer, and a missed target is no failure.
"""

import argparse
import os
import re
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from report import MODELS, Row, read, record, table
from steps import Command, Steps

SCRIPTS = Path(__file__).resolve().parent
ROOT = SCRIPTS.parent
PART_SECONDS = 525
SHARDS = 4  # A test program mostly waits for the compiler, and a crash then loses only a part.


class Part:
    """The methods that PARTS names are the parts. In a rehearsal they do without a GPU."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.rehearse = args, args.rehearse
        self.results = args.out / "results.jsonl"
        self.steps = Steps(PART_SECONDS, self.results, args.out / "log.txt")

    def tests(self) -> None:
        query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        [(row, output)] = self.steps.run([Command("The GPU", self.on_gpu(query, "none"))], 30)
        row.note = " ".join(output.split())
        record(self.results, row)
        programs = sorted((ROOT / "tests").iterdir())
        commands = [shard for path in programs for shard in self.shards(path.name, [path])]
        sizes = (
            "8 64 56 56 64 3 3 1 2 2 1 1 2" if not self.rehearse else "1 4 8 8 4 3 3 1 2 2 1 1 2"
        )
        for whose, target in (("Weir's kernel", 1), ("cuDNN", 2)):
            words = [ROOT / "bin/conv_bench", "-v", 4 if self.rehearse else target, *sizes.split()]
            commands.append(Command(f"conv_bench, {whose}", words))
        self.steps.check(commands)

    def f16(self) -> None:
        self.race_models("race_inference.py", "f16", "--precisions", "f16")

    def training(self) -> None:
        for left, name in ((2, "resnet18"), (1, "transformer")):
            words = self.script("race_training.py", name, f"--results={self.results}")
            self.race(Command(f"The race of {name}'s training", words), left)

    def bf16(self) -> None:
        self.race_models("race_inference.py", "bf16", "--precisions", "bf16")

    def convolutions(self) -> None:
        precisions = ("f16", "tf32", "full", "bf16")
        for done, precision in enumerate(precisions):
            words = [ROOT / "bin/conv_shapes", "--precision", precision, self.args.shapes]
            name = f"Convolutions beside cuDNN's first, {precision}"
            command = Command(name, self.on_gpu(words, "geometric mean: 1.2\nworst: 0.9"))
            [(outcome, output)] = self.steps.run([command], len(precisions) - done)
            for figure, target in (("geometric mean", 1.1), ("worst", 0.95)):
                found = re.search(rf"^{figure}: *(\d+(\.\d+)?)", output, re.MULTILINE)
                fault = outcome.fault or ("" if found else "it printed none")
                ratio = float(found[1]) if found else None
                record(self.results, Row(f"{name}: {figure}", fault, ratio, target))

    def float32(self) -> None:
        self.race_models("race_inference.py", "tf32 and full", "--precisions", "tf32", "full")

    def sanitizer(self) -> None:
        sanitizer = shutil.which("compute-sanitizer") or "/usr/local/cuda/bin/compute-sanitizer"
        tools = ("memcheck", "racecheck", "synccheck")
        for done, tool in enumerate(tools):
            words: list[object] = [sanitizer, f"--tool={tool}", "--error-exitcode=1"]
            if tool == "memcheck":
                words.append("--report-api-errors=no")  # Some tests make calls fail.
            words = [*([] if self.rehearse else words), ROOT / "tests/kernel_check"]
            self.steps.check(self.shards(f"compute-sanitizer, {tool}", words), len(tools) - done)

    def cpu(self) -> None:
        self.race_models("race_cpu.py", "on the CPU")

    def profile(self) -> None:
        cache = self.args.work / "tuning"
        precisions = ("full",) if self.rehearse else ("f16", "full")
        for done, precision in enumerate(precisions):
            device, minutes = ("cpu", 0.03) if self.rehearse else ("gpu", 3.25)
            words = [ROOT / "bin/weir", "tune", "--train", f"--device={device}"]
            words += [f"--precision={precision}", f"--minutes={minutes}"]
            command = Command(
                f"A tuning profile, {precision}", words, {"WEIR_CACHE_DIR": str(cache)}
            )
            self.steps.check([command], len(precisions) - done)
        if (cache / "profiles").is_dir():
            with tarfile.open(self.args.out / "profiles.tar", "w") as archive:
                archive.add(cache / "profiles", "profiles")

    def on_gpu(self, words: list[object] | list[str], rehearsed_output: str) -> list[object]:
        return ["echo", rehearsed_output] if self.rehearse else list(words)

    def shards(self, name: str, words: list[object]) -> list[Command]:
        if self.rehearse:
            return [Command(name, [*words, "--gtest_list_tests"])]
        total = {"GTEST_TOTAL_SHARDS": str(SHARDS)}
        return [
            Command(name, [*words, "--gtest_brief=1"], total | {"GTEST_SHARD_INDEX": str(shard)})
            for shard in range(SHARDS)
        ]

    def folder_of(self, name: str) -> Path:
        return Path(self.args.work, name.replace("/", "-"))

    def script(self, script: str, name: str, *options: str) -> list[object]:
        mode = ["--rehearse"] if self.rehearse else []
        return [sys.executable, SCRIPTS / script, name, self.folder_of(name), *mode, *options]

    def race(self, command: Command, steps_left: int) -> None:
        """A race records its own rows. It gets one more if it dies, or if it did the last time."""
        [(row, _)] = self.steps.run([command], steps_left)
        if row.fault or row.work in read(self.results):
            record(self.results, row)

    def race_models(self, script: str, how: str, *options: str) -> None:
        missing = [name for name in MODELS if not (self.folder_of(name) / "model.pt").exists()]
        if missing:
            exports = [Command("The exports", self.script("networks.py", name)) for name in missing]
            self.steps.check(exports, len(MODELS) + 1)
        for done, name in enumerate(MODELS):
            words = self.script(script, name, f"--results={self.results}", *options)
            self.race(Command(f"The races of {name}, {how}", words), len(MODELS) - done)


PARTS = (
    "tests",
    "f16",
    "training",
    "convolutions",
    "bf16",
    "float32",
    "sanitizer",
    "cpu",
    "profile",
)


def main() -> None:
    parser = argparse.ArgumentParser("check.sh", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}, or all")
    parser.add_argument("--out", type=Path, default=Path(), help="by default, the current folder")
    parser.add_argument("--shapes", type=Path, default=ROOT / "shapes.tsv", help="of convolutions")
    parser.add_argument("--work", type=Path, help="a folder in which the models are kept")
    parser.add_argument("--rehearse", action="store_true", help="tiny, brief and on the CPU")
    args = parser.parse_args()
    if unknown := set(args.parts) - {*PARTS, "all"}:
        parser.error(f"there is no part {', '.join(sorted(unknown))}")
    kind = "rehearsal" if args.rehearse else "check"
    args.work = args.work or Path(tempfile.gettempdir(), f"weir-gpu-{kind}-{os.getuid()}")
    if args.rehearse:
        args.out /= "rehearsal"  # Its figures mean nothing, and must not join the real ones.
        os.environ.setdefault("OMP_NUM_THREADS", "1")
    args.out.mkdir(parents=True, exist_ok=True)

    for name in PARTS if not args.parts or "all" in args.parts else args.parts:
        part = Part(args)
        getattr(part, name)()
        rows = read(part.results)
        (args.out / "report.md").write_text(table(rows))
    print(f"\n{table(rows)}", end="")
    sys.exit(any(row.fault for row in rows.values()))


if __name__ == "__main__":
    main()
