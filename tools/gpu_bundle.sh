#!/usr/bin/env bash
# usage: tools/gpu_bundle.sh DIR [SHAPES.tsv]
# Writes DIR/weir-gpu.tar.xz: the weir program, and the GPU's tests and races with check.sh to run
# them. It unpacks anywhere, and needs only an NVIDIA driver, the CUDA libraries and PyTorch. The
# convolutions that it races are those of SHAPES.tsv, or else ResNet-50's.
set -euo pipefail
(($# == 1 || $# == 2)) || { echo "usage: $0 DIR [SHAPES.tsv]" >&2 && exit 2; }
mkdir -p "$1"
archive="$(realpath "$1")/weir-gpu.tar.xz"
shapes="${2:+$(realpath -e "$2")}"
cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.."

# Each GoogleTest program of tests/ops/cuda that can use a real GPU. check.sh runs them all.
tests=(kernel_check session_test)
programs=(tools:weir tools:conv_bench bench/gpu:conv_shapes bench/gpu:racer)
plugin=ops/cuda:libweir_cuda.so
most_bytes=30000000
./bazelw build "${programs[@]/#///}" "${tests[@]/#///tests/ops/cuda:}" "//$plugin"

source tools/package/stage.sh
root="$stage/weir-gpu"
for program in "${programs[@]}"; do
  relocate "$program" "$root/bin/${program#*:}" "$root/lib" /usr/local/cuda/lib64
done
for test in "${tests[@]}"; do
  relocate "tests/ops/cuda:$test" "$root/tests/$test" "$root/lib" /usr/local/cuda/lib64
done
relocate "$plugin" "$root/lib/${plugin#*:}" "$root/lib" /usr/local/cuda/lib64
"$binutils-strip" --strip-debug "$root"/lib/{libstdc++.so.6,libgcc_s.so.1}
install tools/gpu_check.sh "$root/check.sh"
install -m644 LICENSE "$root"
install -m644 "${shapes:-bench/gpu/resnet50_shapes.tsv}" "$root/shapes.tsv"
install -Dm644 -t "$root/scripts" bench/gpu/*.py bench/{time_model,turns}.py

# Most programs hold the whole library. With one block, and a dictionary that reaches from each to
# the one before, its further copies cost little.
tar -c -C "$stage" weir-gpu/{bin,tests,lib,scripts,check.sh,shapes.tsv,LICENSE} |
  xz --threads=1 --lzma2=preset=3,dict=64MiB >"$archive"
bytes="$(stat --format=%s "$archive")"
echo "$archive: $((bytes / 1000)) kB"
((bytes < most_bytes)) || { echo "That is over $((most_bytes / 1000000)) MB." >&2 && exit 1; }
