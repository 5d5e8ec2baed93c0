#!/usr/bin/env python3
"""Runs clang-tidy on the named C++ sources, or on all. Build first, for generated headers.

A source that passed is not checked again until it, a header of the repository that it includes,
its command or the list of checks changes.
"""

import argparse
import hashlib
import os
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import compdb
from compdb import ROOT


def flags_of(command: list[str]) -> list[str]:
    """Those that bear on a verdict. The rest are about code, and would each need their own header."""
    flags = command[1 : command.index("-MD")] + command[command.index("-MF") + 2 : -4]
    return [flag for flag in flags if not flag.startswith(("-O", "-fvisibility", "-frandom-seed"))]


class Linter:
    def __init__(self, tools: Path, stamps: Path, scratch: Path) -> None:
        self.clang = tools / "clang-22"
        self.tidy = tools / "clang-tidy"
        self.stamps = stamps
        self.scratch = scratch
        self.precompiling = threading.Lock()

    def fingerprint(self, source: str, flags: list[str]) -> str:
        """Hashes all that a verdict depends on. A conda prefix's path stands for its contents."""
        own = [flag for flag in flags if flag.startswith("-I")] + ["-iquote", "."]
        # Other people's headers are not found, which saves reading them.
        listing = [self.clang, *own, "-nostdinc", "-w", "-MM", "-MG", source]
        paths = subprocess.check_output(listing, cwd=ROOT, text=True).split()[1:]
        digest = hashlib.sha256(repr((self.clang, source, flags)).encode())
        for path in [*paths, ".clang-tidy", compdb.LIBRARY_HEADERS, compdb.TEST_HEADERS]:
            if (ROOT / path).is_file():
                digest.update((ROOT / path).read_bytes())
        return digest.hexdigest()

    def with_precompiled_header(self, flags: list[str]) -> list[str]:
        if "-include" not in flags:
            return flags
        at = flags.index("-include")
        header, others = flags[at + 1], flags[:at] + flags[at + 2 :]
        compiled = self.scratch / f"{Path(header).stem}.pch"
        with self.precompiling:
            if not compiled.exists():
                plain = [flag for flag in others if not flag.startswith("-DHWY")]
                command = [
                    self.clang,
                    *plain,
                    "-fpch-instantiate-templates",
                    "-xc++-header",
                    header,
                ]
                subprocess.check_call([*command, "-o", compiled], cwd=ROOT)
        return [*others, "-include-pch", str(compiled)]

    def check(self, source: str, command: list[str]) -> bool:
        flags = flags_of(command)
        stamp = self.stamps / self.fingerprint(source, flags)
        if stamp.exists():
            return True
        result = subprocess.run(
            [self.tidy, "--quiet", source, "--", *self.with_precompiled_header(flags)],
            cwd=ROOT,
            capture_output=True,
            text=True,
            check=False,
        )
        if result.returncode != 0:
            print(result.stdout or result.stderr, flush=True)
            return False
        stamp.touch()
        return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", help="paths from the repository's root")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()

    install = [ROOT / "tools/env.sh", ROOT / "tools/lint-environment.yml"]
    prefix = Path(subprocess.check_output(install, text=True).strip())
    cache = prefix.parent / "tidy"
    cache.mkdir(exist_ok=True)

    commands = compdb.compile_commands()
    compdb.write(commands)
    sources = args.sources or sorted(commands)
    if unknown := [source for source in sources if source not in commands]:
        parser.error(f"no target compiles {', '.join(unknown)}")

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(args.jobs) as pool:
        linter = Linter(prefix / "bin", cache, Path(scratch))
        passed = list(pool.map(lambda source: linter.check(source, commands[source]), sources))
    print(f"clang-tidy: {sum(passed)} of {len(passed)} sources are clean")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
