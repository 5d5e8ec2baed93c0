"""The `weir` program."""

import os
import sys

from weir import _core


def main() -> int:
    return _core._run_program([os.fsencode(word) for word in sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
