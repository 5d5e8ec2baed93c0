"""What the races share: their options, Weir's side, and the row that a race makes."""

import argparse
import statistics
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from report import Row, record
from time_model import time_runs
from turns import Contestant, Resident, speed_ratios, take_turns

RACER = Path(__file__).resolve().parent.parent / "bin/racer"


def new_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("name")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--results", type=Path, required=True)
    parser.add_argument("--rehearse", action="store_true", help="tiny, brief and on the CPU")
    return parser


class Local:
    """A contestant in this process. `run` returns when its work is done."""

    def __init__(self, run: Callable[[], object]) -> None:
        self._run = run
        self.turn_seconds: list[float] = []

    def take_turn(self, seconds: float) -> float:
        return statistics.median(time_runs(self._run, 2, seconds)[1:])


def compete(contestants: list[Contestant], rehearse: bool) -> None:
    take_turns(contestants, 1, 1 if rehearse else 6, 0)


def set_times(row: Row, weir: Resident, peer: Contestant) -> None:
    row.ratio = statistics.median(speed_ratios(weir, peer))
    row.weir_ms = weir.median_ms()
    row.peer_ms = 1000 * statistics.median(peer.turn_seconds)
    row.note += f"; ready in {weir.figures['start_ms'] / 1000:.0f} s"
    if moved := weir.figures["bytes_transferred"]:
        row.note += f"; a run moves {moved} B between the host and the GPU"


@contextmanager
def recorded(results: Path, *rows: Row) -> Iterator[None]:
    """Records the rows at the end, and takes any error for theirs."""
    try:
        yield
    except (Exception, SystemExit) as error:  # noqa: BLE001, and a resident that fails exits.
        traceback.print_exc()
        for row in rows:
            row.fault = (str(error).strip() or repr(error)).splitlines()[-1][:200]
    for row in rows:
        record(results, row)
