"""The outcomes of tests and races, which several processes add to one file, and their table."""

import json
import statistics
from dataclasses import asdict, dataclass
from pathlib import Path

MODELS = ("ResNet-50", "MobileNetV2", "ViT-B/16", "BERT-base")
# For the geometric mean of the models in half precision, by batch.
MEAN_TARGETS = {1: 1.5, 32: 1.2}


@dataclass
class Row:
    work: str
    fault: str = ""  # Why it failed or its answer is wrong, if so.
    ratio: float | None = None  # Weir's speed over its peer's.
    target: float | None = None
    weir_ms: float | None = None
    peer_ms: float | None = None
    note: str = ""

    def verdict(self) -> str:
        if self.fault:
            return f"FAILED: {self.fault}"
        if self.ratio is None or self.target is None:
            return "passed"
        return "met" if self.ratio >= self.target else "MISSED"

    def cells(self) -> list[str]:
        figures = [(self.weir_ms, 3), (self.peer_ms, 3), (self.ratio, 2), (self.target, 2)]
        numbers = ["" if value is None else f"{value:.{digits}f}" for value, digits in figures]
        return [self.work, *numbers, self.verdict(), self.note]


def inference_work(model: str, batch: int, precision: str) -> str:
    return f"{model}, batch {batch}, {precision}"


def record(path: Path, row: Row) -> None:
    print(" | ".join(cell for cell in row.cells() if cell), flush=True)
    with path.open("a") as file:
        print(json.dumps(asdict(row)), file=file)


def read(path: Path) -> dict[str, Row]:
    """The latest row for each work."""
    lines = path.read_text().splitlines() if path.exists() else []
    return {row.work: row for row in (Row(**json.loads(line)) for line in lines)}


def means(rows: dict[str, Row]) -> list[Row]:
    found = []
    for precision in ("f16", "bf16"):
        for batch, target in MEAN_TARGETS.items():
            races = [rows.get(inference_work(model, batch, precision)) for model in MODELS]
            if not any(races):
                continue
            ratios = [race.ratio for race in races if race and race.ratio and not race.fault]
            found.append(
                Row(
                    inference_work("Geometric mean", batch, precision),
                    "" if len(ratios) == len(MODELS) else f"only {len(ratios)} of the models",
                    statistics.geometric_mean(ratios) if ratios else None,
                    target,
                )
            )
    return found


def table(rows: dict[str, Row]) -> str:
    lines = [["Work", "Weir, ms", "Peer, ms", "Speed", "Target", "Verdict", "Note"], ["---"] * 7]
    lines += [row.cells() for row in (*rows.values(), *means(rows))]
    return "".join(f"| {' | '.join(c.replace('|', '/') for c in line)} |\n" for line in lines)
