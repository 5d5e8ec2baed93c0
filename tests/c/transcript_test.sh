#!/usr/bin/env bash
# With Weir, the program prints what compare_with_tensorflow.sh has recorded from libtensorflow.
set -euo pipefail
cd tests/c/data
../print_transcript 2>/dev/null | diff ../transcript/expected.txt -
