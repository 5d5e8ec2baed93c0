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

prefix="$(tools/env.sh)"
strip="$prefix/bin/x86_64-conda-linux-gnu-strip"
stage="$(mktemp -d)"
trap 'rm -rf "$stage"' EXIT
root="$stage/weir-gpu"
mkdir -p "$root"/{bin,lib}

# add TARGET FOLDER: copies what the target built, and those of the prefix's libraries that it needs.
add() {
  local built="bazel-bin/${1/://}" copy="$root/$2/${1#*:}"
  install "$built" "$copy"
  "$strip" --strip-unneeded "$copy"
  "$prefix/bin/patchelf" --set-rpath '$ORIGIN/../lib:/usr/local/cuda/lib64' "$copy"
  ldd "$built" | awk -v prefix="$prefix/" 'index($3, prefix) == 1 { print $3 }' |
    xargs install -C -t "$root/lib"
}
for program in "${programs[@]}"; do add "$program" bin; done
add "$plugin" lib
"$strip" --strip-debug "$root"/lib/{libstdc++.so.6,libgcc_s.so.1}
install tools/gpu_check.sh "$root/check.sh"
install -m644 -t "$root" LICENSE bench/gpu/{resnet_torch.py,resnet50_shapes.tsv}

tar -czf "$archive" -C "$stage" weir-gpu
du -h "$archive"
