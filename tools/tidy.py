#!/usr/bin/env python3
"""Runs clang-tidy on the named C++ sources, or on all. Build first, for generated headers.

Without names, the sources that are compiled as a group are checked as one, which takes a third of
the time. Those that passed are not checked again until one of them, a header of the repository that
it includes, their command or the list of checks changes.
"""

import argparse
import hashlib
import os
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import compdb
from compdb import ROOT

# Huge pages spare clang a tenth of its time.
ENVIRONMENT = os.environ | {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}


def flags_of(command: list[str]) -> list[str]:
    """Those that bear on a verdict. The rest are about code, and would each need their own header."""
    flags = command[1 : command.index("-MD")] + command[command.index("-MF") + 2 : -4]
    about_code = ("-O", "-fcx-", "-fvisibility", "-frandom-seed")
    return [flag for flag in flags if not flag.startswith(about_code)]


def reached(source: Path, folders: list[Path]) -> set[Path]:
    """The source, and each file in `folders` that it may include, directly or not."""
    seen, pending = {source}, [source]
    while pending:
        path = pending.pop()
        for name in re.findall(r'^#include "(.*)"', path.read_text(), re.MULTILINE):
            places = (folder / name for folder in [path.parent, *folders])
            header = next((place for place in places if place.is_file()), None)
            if header is not None and header not in seen:
                seen.add(header)
                pending.append(header)
    return seen


def unused_declarations(source: str) -> list[str]:
    """Stands in for misc-unused-using-decls, which does not look into the members of a group."""
    text = re.sub(r"//.*", "", (ROOT / source).read_text())
    declarations = re.findall(r"^ *using ((?:[\w:]+::\w+[,;]\s*)+)", text, re.MULTILINE)
    names = re.findall(r"(\w+)[,;]", "".join(declarations))
    unused = [name for name in names if len(re.findall(rf"\b{name}\b", text)) == 1]
    return [f"{source}: error: using decl '{name}' is unused" for name in unused]


def shared_names(sources: list[str]) -> list[str]:
    """Private functions of one name in a group would overload each other, with no error."""
    owners: dict[str, str] = {}
    faults = []
    for source in sources:
        text = (ROOT / source).read_text()
        private = "".join(re.findall(r"(?ms)^namespace \{$(.*?)^\}  // namespace$", text))
        for name in set(re.findall(r"(?m)^[a-zA-Z][^=(\n]*[ *&](\w+)\(", private)):
            if owners.setdefault(name, source) != source:
                faults.append(f"{source}: error: {owners[name]} also has a function '{name}'")
    return faults


class Linter:
    def __init__(self, tools: Path, stamps: Path, scratch: Path) -> None:
        self.clang = str(tools / "clang-22")
        self.tidy = str(tools / "clang-tidy")
        self.stamps = stamps
        self.scratch = scratch
        self.precompiling = threading.Lock()

    def fingerprint(self, source: str, flags: list[str]) -> str:
        """Hashes all that a verdict depends on. A conda prefix's path stands for its contents."""
        folders = [ROOT, *(ROOT / flag[2:] for flag in flags if flag.startswith("-I"))]
        digest = hashlib.sha256(repr((self.clang, source, flags)).encode())
        settings = [".clang-tidy", compdb.LIBRARY_HEADERS, compdb.TEST_HEADERS]
        for path in sorted(reached(ROOT / source, folders)) + [ROOT / name for name in settings]:
            digest.update(path.read_bytes())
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

    def faults(self, command: Sequence[str | Path]) -> list[str]:
        result = subprocess.run(
            command, cwd=ROOT, env=ENVIRONMENT, capture_output=True, text=True, check=False
        )
        return [] if result.returncode == 0 else [result.stdout or result.stderr]

    def check(self, sources: list[str], command: list[str]) -> bool:
        flags = flags_of(command)
        prints = "".join(self.fingerprint(source, flags) for source in sources)
        stamp = self.stamps / hashlib.sha256(prints.encode()).hexdigest()
        if stamp.exists():
            return True
        flags = self.with_precompiled_header(flags)
        tidy = [self.tidy, "--quiet", "--config-file=.clang-tidy"]
        if len(sources) == 1:
            faults = self.faults([*tidy, sources[0], "--", *flags])
        else:
            group = self.scratch / f"{stamp.name}.cc"
            group.write_text("".join(f'#include "{source}"  // NOLINT\n' for source in sources))
            faults = shared_names(sources) + self.faults([*tidy, group, "--", *flags])
            for source in sources:
                faults += unused_declarations(source)
                if source != sources[0] and not source.startswith("tests/"):
                    # It must not lean on what an earlier member includes.
                    faults += self.faults([self.clang, *flags, "-w", "-fsyntax-only", source])
        if faults:
            print("\n".join(faults), flush=True)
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

    groups = [] if args.sources else [group for group in compdb.groups().values() if group]
    groups = [group for group in groups if group[0] in commands]
    grouped = {source for group in groups for source in group}
    jobs = groups + [[source] for source in sources if source not in grouped]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(args.jobs) as pool:
        linter = Linter(prefix / "bin", cache, Path(scratch))
        passed = pool.map(lambda job: linter.check(job, commands[job[0]]), jobs)
        clean = {source for job, ok in zip(jobs, passed, strict=True) if ok for source in job}
    print(f"clang-tidy: {len(clean)} of {len(sources)} sources are clean")
    return 0 if len(clean) == len(sources) else 1


if __name__ == "__main__":
    sys.exit(main())
