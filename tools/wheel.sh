#!/usr/bin/env bash
# usage: tools/wheel.sh DIR
# Writes the Python package's wheel in DIR, and prints its path.
set -euo pipefail
[[ $# == 1 && $1 != -* ]] || { echo "usage: $0 DIR" >&2 && exit 2; }
mkdir -p "$1"
destination="$(realpath "$1")"
cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.."
"$(tools/env.sh python/environment.yml)/bin/python" -IB -m hatchling build -t wheel -d "$destination"
ls -t "$destination"/weir_engine-*.whl | head -n 1
