#!/usr/bin/env bash
# usage: check.sh [PART]... [--out FOLDER] [--rehearse]
# In the archive that gpu_bundle.sh writes: runs the GPU's tests and races with $PYTHON or python3,
# which has PyTorch. --help says more.
set -euo pipefail
root="$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")"
python="${PYTHON:-python3}"

# The loader does not know where pip puts NVIDIA's libraries.
pip_libraries="$("$python" -c '
import glob, sys
print(":".join(found for path in sys.path for found in glob.glob(path + "/nvidia/*/lib")))')"
if [[ $pip_libraries ]]; then
  export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$pip_libraries"
fi

PYTHONUNBUFFERED=1 exec "$python" "$root/scripts/check.py" "$@"
