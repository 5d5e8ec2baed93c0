#!/usr/bin/env bash
# usage: tests/c/compare_with_tensorflow.sh [--record]
# Compiles the program in transcript/ once, against TensorFlow's own headers and library, and runs it
# with that library and then with Weir in its place. Both must print expected.txt, which --record
# writes anew from TensorFlow's run.
set -euo pipefail
cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/../.."
tensorflow="$(tools/env.sh bench/libtensorflow-environment.yml)"
cc="$(tools/env.sh)/bin/x86_64-conda-linux-gnu-gcc"
./bazelw build //c:libweir_c.so

work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
ln -s "$(realpath bazel-bin/c/libweir_c.so)" "$work/libtensorflow.so.2"
"$cc" -std=c11 -I"$tensorflow/include" tests/c/transcript/*.c "$tensorflow/lib/libtensorflow.so" \
  -Wl,--allow-shlib-undefined -o "$work/program"

# transcript FOLDER: what the program prints with the libtensorflow.so.2 that is there.
transcript() { (cd tests/c/data && LD_LIBRARY_PATH="$1" "$work/program" 2>/dev/null); }

expected=tests/c/transcript/expected.txt
[[ ${1-} != --record ]] || transcript "$tensorflow/lib" >"$expected"
for folder in "$tensorflow/lib" "$work"; do transcript "$folder" | diff "$expected" -; done
echo "libtensorflow and Weir print the same $(wc -l <"$expected") lines."
