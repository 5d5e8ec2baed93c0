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
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import compdb
from compdb import ROOT


def fingerprint(tools: Path, command: list[str]) -> str:
    """Hashes all that a verdict depends on. The paths of conda prefixes stand for their contents."""
    flags = command[1 : command.index("-MD")] + command[command.index("-MF") + 2 : -2]
    rule = subprocess.check_output([tools / "clang-22", *flags, "-w", "-MM"], cwd=ROOT, text=True)
    sources = rule.replace("\\\n", " ").split()[1:]
    digest = hashlib.sha256(repr((tools, command)).encode())
    for path in [*sources, ".clang-tidy"]:
        digest.update((ROOT / path).read_bytes())
    return digest.hexdigest()


def check(tools: Path, cache: Path, source: str, command: list[str]) -> bool:
    stamp = cache / fingerprint(tools, command)
    if stamp.exists():
        return True
    result = subprocess.run(
        [tools / "clang-tidy", "--quiet", "-p", ROOT, source],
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

    with ThreadPoolExecutor(args.jobs) as pool:
        passed = list(pool.map(lambda s: check(prefix / "bin", cache, s, commands[s]), sources))
    print(f"clang-tidy: {sum(passed)} of {len(passed)} sources are clean")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
