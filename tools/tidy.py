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


def reached(sources: list[str], flags: list[str]) -> list[Path]:
    """The sources, and each file of the repository that they may include, directly or not."""
    folders = [ROOT, *(ROOT / flag[2:] for flag in flags if flag.startswith("-I"))]
    pending = [ROOT / source for source in sources]
    seen = set(pending)
    while pending:
        path = pending.pop()
        for name in re.findall(r'^#include "(.*)"', path.read_text(), re.MULTILINE):
            places = (folder / name for folder in [path.parent, *folders])
            header = next((place.resolve() for place in places if place.is_file()), None)
            if header is not None and header not in seen:
                seen.add(header)
                pending.append(header)
    return sorted(seen)


def write_group(group: Path, sources: list[str], files: list[Path]) -> list[str]:
    """Writes a source that includes all of `sources`, and returns the flags for it.

    Each of `files` is made a Clang submodule. It is then parsed once, yet sees only what it
    includes, so no member can lean on what an earlier one included.
    """
    modules = group.with_suffix(".modulemap")
    parts = (f'module "{f}" {{ header "{f}" export * }}\n' for f in files if f.suffix != ".inc")
    modules.write_text(f"module group {{\n{''.join(parts)}}}\n")
    # An unnamed namespace would otherwise be seen only by the first member that opens it.
    texts = "".join((ROOT / source).read_text() for source in sources)
    namespaces = sorted(set(re.findall(r"(?m)^namespace \S+ \{", texts)))
    lines = ["namespace {}", *(f"{opening} namespace {{}} }}" for opening in namespaces)]
    lines += [f'#include "{source}"  // NOLINT' for source in sources]
    group.write_text("\n".join(lines) + "\n")
    local = ["-Xclang", "-fmodules-local-submodule-visibility"]
    return [*local, "-fmodule-name=group", f"-fmodule-map-file={modules}"]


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

    def fingerprint(self, files: list[Path], flags: list[str]) -> str:
        """Hashes all that a verdict depends on. A conda prefix's path stands for its contents."""
        digest = hashlib.sha256(repr((self.clang, files, flags)).encode())
        settings = [".clang-tidy", compdb.LIBRARY_HEADERS, compdb.TEST_HEADERS]
        for path in files + [ROOT / name for name in settings]:
            digest.update(path.read_bytes())
        return digest.hexdigest()

    def with_precompiled_header(self, flags: list[str]) -> list[str]:
        if "-include" not in flags:
            return flags
        at = flags.index("-include")
        header, others = flags[at + 1], flags[:at] + flags[at + 2 :]
        compiled = self.scratch / f"{Path(header).stem}.pch"
        # The members of a group see no macro of a precompiled header, so those come as text too.
        macros = compiled.with_suffix(".macros")
        with self.precompiling:
            if not compiled.exists():
                plain = [flag for flag in others if not flag.startswith("-DHWY")]
                command = [self.clang, *plain, "-xc++-header", header]
                subprocess.check_call(
                    [*command, "-fpch-instantiate-templates", "-o", compiled], cwd=ROOT
                )
                defined = subprocess.check_output([*command, "-E", "-dM"], cwd=ROOT, text=True)
                macros.write_text(f"#pragma clang system_header\n{defined}")
        return [*others, "-include-pch", str(compiled), "-include", str(macros)]

    def check(self, sources: list[str], command: list[str]) -> bool:
        flags = flags_of(command)
        files = reached(sources, flags)
        stamp = self.stamps / self.fingerprint(files, flags)
        if stamp.exists():
            return True
        flags = self.with_precompiled_header(flags)
        source = sources[0]
        faults = []
        if len(sources) > 1:
            source = str(self.scratch / f"{stamp.name}.cc")
            # RapidCheck's `#pragma once` would show its headers to only one submodule.
            is_test = sources[0].startswith("tests/")
            flags += write_group(Path(source), sources, [] if is_test else files)
            faults = shared_names(sources) + [f for s in sources for f in unused_declarations(s)]
        tidy = [self.tidy, "--quiet", "--config-file=.clang-tidy", source, "--", *flags]
        result = subprocess.run(
            tidy, cwd=ROOT, env=ENVIRONMENT, capture_output=True, text=True, check=False
        )
        if result.returncode != 0:
            faults.append(result.stdout or result.stderr)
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
