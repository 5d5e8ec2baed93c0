#!/usr/bin/env bash
# usage: tools/gpu_bundle.sh DIR
# Writes DIR/weir-gpu.tar.gz: the weir program, and the GPU's tests and benchmarks with check.sh to
# run them. It unpacks anywhere, and needs only an NVIDIA driver and the CUDA libraries.
set -euo pipefail
(($# == 1)) || { echo "usage: $0 DIR" >&2 && exit 2; }
mkdir -p "$1"
archive="$(realpath "$1")/weir-gpu.tar.gz"
cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.."

programs=(tools:weir tools:conv_bench bench/gpu:conv_shapes bench/gpu:resnet
  tests/ops/cuda:kernel_check tests/ops/cuda:session_test)
plugin=ops/cuda:libweir_cuda.so
./bazelw build "${programs[@]/#///}" "//$plugin"

source tools/package/stage.sh
root="$stage/weir-gpu"
for program in "${programs[@]}"; do
  relocate "$program" "$root/bin/${program#*:}" "$root/lib" /usr/local/cuda/lib64
done
relocate "$plugin" "$root/lib/${plugin#*:}" "$root/lib" /usr/local/cuda/lib64
"$binutils-strip" --strip-debug "$root"/lib/{libstdc++.so.6,libgcc_s.so.1}
install tools/gpu_check.sh "$root/check.sh"
install -m644 -t "$root" LICENSE bench/gpu/{resnet_torch.py,resnet50_shapes.tsv}

tar -czf "$archive" -C "$stage" weir-gpu
du -h "$archive"
