#!/usr/bin/env bash
# usage: python_test.sh PYTHON [PYTEST_ARGUMENT]...
set -euo pipefail
export PYTHONPATH="$PWD/python/site" WEIR_CACHE_DIR="$TEST_TMPDIR"
exec "$1" -B -m pytest -q -p no:cacheprovider --junitxml="$XML_OUTPUT_FILE" tests/python "${@:2}"
