"""Times programs that stay loaded, in turns so short that a machine's drift hits all of them alike.

Such a program loads its model, runs it once, and prints a JSON object on one line. Then each line
of its input is a number of seconds. Each of its callers runs the model for that long, and at least
once, and it prints another object, whose `times` has each caller's list of run times in seconds.
"""

import itertools
import json
import os
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from typing import Any, Protocol, Self

TURN_SECONDS = 0.15
# The last caller of a turn has the cores to itself for a while, which must be a small part of it.
SHARED_TURN_SECONDS = 0.5


class Failed(SystemExit):
    """A program ended without its figures."""


class Contestant(Protocol):
    turn_seconds: list[float]

    def take_turn(self, seconds: float) -> float: ...


class Resident:
    """Such a program. It is stopped between its turns, so its spinning threads slow nobody."""

    def __init__(self, command: Sequence[object]) -> None:
        self._words = [str(word) for word in command]
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115, as __exit__ closes it.
        self.turn_seconds: list[float] = []  # What a run took, in each turn.
        start = time.perf_counter()
        # In a group of its own, the system ends it if this process dies while it is stopped.
        self._process = subprocess.Popen(
            self._words,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
            process_group=0,
        )
        self.figures = self._read_and_stop()  # The latest value of each that it has printed.
        self.figures.setdefault("start_ms", 1000 * (time.perf_counter() - start))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()
        self._errors.close()

    def take_turn(self, seconds: float) -> float:
        """The time of a run, or for several callers the inverse of their throughput."""
        self._process.send_signal(signal.SIGCONT)
        print(seconds, file=self._process.stdin, flush=True)
        self.figures |= self._read_and_stop()
        callers: list[list[float]] = self.figures["times"]
        if len(callers) > 1:
            return 1 / sum(len(times) / sum(times) for times in callers)
        # The first run woke the threads, and found another engine's data in the caches.
        return statistics.median(callers[0][1:] or callers[0])

    def median_ms(self) -> float:
        return 1000 * statistics.median(self.turn_seconds)

    def _read_and_stop(self) -> dict[str, Any]:
        assert self._process.stdout
        line = self._process.stdout.readline()
        if not line:
            self._errors.seek(0)
            raise Failed(f"{' '.join(self._words)} failed:\n{self._errors.read()}")
        self._process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self._process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        return dict(json.loads(line))


def take_turns(
    residents: Sequence[Contestant], callers: int, least_rounds: int, seconds: float
) -> None:
    """A round to warm up, and then timed ones in every order, so that no place favours one."""
    turn = TURN_SECONDS if callers == 1 else SHARED_TURN_SECONDS
    end = time.perf_counter() + seconds
    for resident in residents:
        resident.take_turn(turn)
    for done, order in enumerate(itertools.cycle(itertools.permutations(residents))):
        if done >= least_rounds and time.perf_counter() >= end:
            return
        for resident in order:
            resident.turn_seconds.append(resident.take_turn(turn))


def speed_ratios(resident: Contestant, other: Contestant) -> list[float]:
    """How many times faster than `other` it was, in each round."""
    return [b / a for a, b in zip(resident.turn_seconds, other.turn_seconds, strict=True)]
