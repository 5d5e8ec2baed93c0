#!/usr/bin/env bash
# usage: tests/python/check_wheel.sh [--git]
# Writes the wheel, installs it with pip in a fresh environment outside the checkout, and runs the
# tests there with the build's cache hidden. With --git, pip builds it from the last commit instead.
set -euo pipefail
cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/../.."
source tests/package/apart.sh

# That Python must outlast the hiding of the cache.
python="$(WEIR_CACHE_DIR="$work/cache" tools/env.sh tests/python/environment.yml)/bin/python"
"$python" -m venv "$work/venv"
if [[ ${1-} == --git ]]; then
  package="weir-engine @ git+file://$PWD"
else
  package="$(tools/wheel.sh "$work")"
  bytes="$(stat -c %s "$package")"
  echo "${package##*/} has $bytes bytes."
  ((bytes < 40000000)) || { echo "That is 40 MB or more." && exit 1; }
  "$python" -m auditwheel show "$package" | tr -s '\n' ' ' |
    grep -oE 'consistent with the following platform tag: "manylinux_2_(1.|2[0-8])_x86_64"'
fi
"$work/venv/bin/pip" install --quiet "$package" pytest ml_dtypes

cp --parents tests/python/*.py README.md docs/python.md examples/model.pbtxt "$work"
cd "$work"
apart venv/bin/weir --version
apart venv/bin/python -m pytest -q tests/python
