"""Prints each skipped test, and then "N passed, N failed", for the test targets named on standard input.

Bazel counts targets, and says "Executed 0" when results are cached. This counts the test cases in
their XML reports. A target with no report did not build or run, and counts as one failure.
"""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def verdict(case: ElementTree.Element) -> str:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    return "passed" if case.find("skipped") is None else "skipped"


def main() -> None:
    counts: Counter[str] = Counter()
    for label in sys.stdin.read().split():
        folder = Path("bazel-testlogs", label.removeprefix("//").replace(":", "/"))
        reports = list(folder.rglob("test.xml"))
        if not reports:
            counts["failed"] += 1
        for case in (c for report in reports for c in ElementTree.parse(report).iter("testcase")):
            counts[verdict(case)] += 1
            if verdict(case) == "skipped":
                print(f"SKIPPED: {case.get('classname')}.{case.get('name')}")
    print(f"{counts['passed']} passed, {counts['failed']} failed")


if __name__ == "__main__":
    main()
