"""Runs commands within the time that a part of the check has, and keeps what they print."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from report import Row, record

SHOWN_LINES = 15  # Of a command that fails. The log has all of them.


@dataclass
class Command:
    name: str
    words: Sequence[object]
    environment: dict[str, str] = field(default_factory=dict)


class Running:
    def __init__(self, command: Command) -> None:
        self._output = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115, as stop does.
        # Through env, a program that is missing is one more that fails.
        self._process = subprocess.Popen(
            ["env", *map(str, command.words)],
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=subprocess.STDOUT,
            env=os.environ | command.environment,
            process_group=0,
        )

    def wait(self, deadline: float) -> str:
        """Why it failed, if it did."""
        try:
            status = self._process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            return "out of time"
        return f"status {status}" if status else ""

    def stop(self) -> str:
        """Ends it with its children, and returns all that it has printed."""
        if self._process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        with self._output:
            self._output.seek(0)
            return self._output.read()


class Steps:
    def __init__(self, seconds: float, results: Path, log: Path) -> None:
        self._end = time.monotonic() + seconds
        self._results, self._log = results, log

    def share(self, steps_left: int) -> float:
        """The seconds for the next of that many steps. One that hangs leaves the rest some."""
        return (self._end - time.monotonic()) * min(1.5 / steps_left, 1)

    def run(self, commands: Sequence[Command], steps_left: int = 1) -> list[tuple[Row, str]]:
        """Runs them side by side, and gives each one's row, not yet recorded, and its output."""
        start = time.monotonic()
        deadline = start + self.share(steps_left)
        print("==", ", ".join(dict.fromkeys(command.name for command in commands)), flush=True)
        running = [Running(command) for command in commands]
        try:
            faults = [each.wait(deadline) for each in running]
        finally:
            outputs = [each.stop() for each in running]
        note = f"{time.monotonic() - start:.0f} s"
        outcomes = []
        for command, fault, output in zip(commands, faults, outputs, strict=True):
            with self._log.open("a") as log:
                print(f"== {command.name}:", *command.words, f"\n{output}", file=log)
            if fault:
                print(*output.splitlines()[-SHOWN_LINES:], sep="\n", flush=True)
            outcomes.append((Row(command.name, fault, note=note), output))
        return outcomes

    def check(self, commands: Sequence[Command], steps_left: int = 1) -> None:
        """Likewise, and records a row for each name, which fails if any of its commands does."""
        rows: dict[str, Row] = {}
        for row, _ in self.run(commands, steps_left):
            if row.fault or row.work not in rows:
                rows[row.work] = row
        for row in rows.values():
            record(self._results, row)
