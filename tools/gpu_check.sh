#!/usr/bin/env bash
# usage: check.sh [SHAPES.tsv]
# In the archive that gpu_bundle.sh writes: runs the GPU's tests and benchmarks, goes on after a
# failure, and writes report.txt in the current folder. The shapes default to ResNet-50's.
set -uo pipefail
root="$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")"
shapes="${1:-$root/resnet50_shapes.tsv}"

# The loader does not know where pip puts NVIDIA's libraries.
pip_libraries="$(python3 -c '
import glob, sys
print(":".join(found for path in sys.path for found in glob.glob(path + "/nvidia/*/lib")))' 2>/dev/null)"
export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${pip_libraries:-$root/lib}"

results=()

# step NAME SECONDS COMMAND...: the limits add up to under 9 minutes.
step() {
  local began=$SECONDS result=passed
  printf '\n== %s\n' "$1"
  timeout "${@:2}" || result="FAILED with status $?"
  results+=("$1: $result ($((SECONDS - began)) s)")
}

check() {
  step 'GPU' 10 nvidia-smi --query-gpu=name,driver_version --format=csv,noheader
  step 'Kernel tests' 70 "$root/bin/kernel_check" --gtest_brief=1
  step 'Op and placement tests' 80 "$root/bin/session_test" --gtest_brief=1
  step "conv_bench, Weir's kernel" 10 "$root/bin/conv_bench" -v -n 3 1 8 64 56 56 64 3 3 1 2 2 1 1 2
  step 'conv_bench, cuDNN' 15 "$root/bin/conv_bench" -v -n 3 2 8 64 56 56 64 3 3 1 2 2 1 1 2
  for precision in full tf32 bf16; do
    step "ResNet-50, $precision" 15 "$root/bin/resnet" --precision $precision
  done
  if python3 -c 'import importlib.util as u; exit(not u.find_spec("torchvision"))' 2>/dev/null; then
    step 'ResNet-50 in PyTorch' 70 python3 "$root/resnet_torch.py" --precision full tf32
  else
    results+=('ResNet-50 in PyTorch: skipped, as python3 has no torchvision')
  fi
  for precision in full tf32; do
    step "Convolutions beside cuDNN, $precision" 85 "$root/bin/conv_shapes" --precision $precision "$shapes"
  done
  # This only shows that training works. A profile that is worth keeping takes 10 minutes.
  WEIR_CACHE_DIR="$(mktemp -d)" step 'Training a profile' 60 "$root/bin/weir" tune --train --device gpu --minutes 0.5
  printf '\n== Summary\n'
  printf '%s\n' "${results[@]}"
  [[ ${results[*]} != *FAILED* ]]
}

check 2>&1 | tee report.txt
