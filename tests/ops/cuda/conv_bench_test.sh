#!/usr/bin/env bash
# usage: conv_bench_test.sh CONV_BENCH EMULATED_PLUGIN [CUDA_PLUGIN]
set -u
conv_bench=$1
failures=0

# expect STATUS PATTERN ARGUMENT...
expect() {
  local output
  output="$("$conv_bench" "${@:3}" 2>&1)"
  if [[ $? != "$1" ]] || ! grep -qE -- "$2" <<<"$output"; then
    printf 'conv_bench %s should give status %s and /%s/, but printed:\n%s\n' "${*:3}" "$1" "$2" "$output"
    failures=$((failures + 1))
  fi
}

for target in 0 3 4; do
  expect 0 '^VALID$' -v $target 2 5 13 11 7 3 2 2 1 2 3 2 1
done
expect 0 '^Avg. performance: [0-9.]+ GFLOPS$'
expect 0 '^Iteration 3: ' -n 3 4
expect 0 '^Output \[N,K,OH,OW\]: float32\[1,3,1,1\]' -pv
expect 0 '^usage: conv_bench' -h
expect 2 "N is '3x'" 0 3x
expect 2 "stride_h is '0'" 0 1 3 3 3 3 3 3 0 0 0
expect 2 "iterations is '0'" -n 0
expect 2 "T is '5'" 5
expect 2 'too many' 0 1 3 3 3 3 3 3 0 0 1 1 1 1 1
expect 1 'output would be empty' 0 1 3 2 2

WEIR_CUDA_PLUGIN=$2 expect 0 '^VALID$' -v 1 2 5 13 11 7 3 2 2 1 2 3 2 1
WEIR_CUDA_PLUGIN=$2 expect 0 '^VALID$' -v 2
WEIR_CUDA_PLUGIN=./absent.so expect 1 'absent.so' 1
if (($# > 2)); then
  CUDA_VISIBLE_DEVICES='' WEIR_CUDA_PLUGIN=$3 expect 1 'NVIDIA driver' 1
fi
exit $((failures > 0))
