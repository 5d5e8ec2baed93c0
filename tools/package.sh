#!/usr/bin/env bash
# usage: tools/package.sh [--cpu] DIR
# Writes Weir's package, which unpacks anywhere, in DIR, and prints its path. It has the CUDA plug-in
# if that can be built here, unless --cpu is given.
set -euo pipefail
cpu_only=false
[[ ${1-} != --cpu ]] || { cpu_only=true && shift; }
[[ $# == 1 && $1 != -* ]] || { echo "usage: $0 [--cpu] DIR" >&2 && exit 2; }
mkdir -p "$1"
destination="$(realpath "$1")"
cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.."
source tools/package/stage.sh
source tools/package/bundle.sh

plugin=
$cpu_only || plugin="$(files_of //tools:cuda_plugin)"
./bazelw build //tools:weir //c:libweir_c.so ${plugin:+//tools:cuda_plugin} \
  //tools/package:{libweir.so,libtensorflow.so,libweir_runtime_bridge.so,public_headers} >&2

version="$(bazel-bin/tools/weir --version | sed -n '1s/^weir //p')"
root="$stage/weir-$version"
private="$root/lib/weir"
drop_in="$root/libtensorflow"
documents="$root/share/doc/weir"
bridge=libweir_runtime_bridge.so

add_binaries() {
  relocate tools:weir "$root/bin/weir" "$private"
  library tools/package:libweir.so "$root/lib/libweir.so.$version" "$private"
  ln -s "libweir.so.$version" "$root/lib/libweir.so"
  library c:libweir_c.so "$root/lib/libweir_c.so" "$private"
  library "tools/package:$bridge" "$private/$bridge" "$private"

  "$binutils-strip" --strip-unneeded "$private"/libdnnl.so.*
  [[ -z $plugin ]] ||
    library tools:libweir_cuda.so "$root/lib/libweir_cuda.so" "$private" /usr/local/cuda/lib64
}

# It is laid out as TensorFlow's own archive is. That has two libraries, and many programs name both.
add_drop_in() {
  local name
  library tools/package:libtensorflow.so "$drop_in/lib/libtensorflow.so.2" "$drop_in/lib"
  for name in libtensorflow.so libtensorflow_framework.so{,.2}; do
    ln -s libtensorflow.so.2 "$drop_in/lib/$name"
  done
  for name in libweir_c.so weir ${plugin:+libweir_cuda.so}; do
    ln -s "../../lib/$name" "$drop_in/lib/"
  done
}

# The symbols that a file needs, or with --defined-only has, from a libstdc++ later than GCC 12's.
late_symbols() {
  "$binutils-nm" --dynamic --just-symbols "$@" | sed 's/@@/@/' |
    awk -F '[@.]' '($2 == "GLIBCXX_3" && $4 > 30) || ($2 == "CXXABI_1" && $4 > 13)' | sort
}

# See tools/package/runtime_bridge.cc. The loader checks versions in the file that a library names
# for them, so that becomes the bridge, but it takes each symbol from the first that has it.
use_system_runtime() {
  local file needed missing
  rm "$private"/{libstdc++.so.6,libgcc_s.so.1}
  find "$root" -type f | while read -r file; do
    needed="$(late_symbols --undefined-only "$file")"
    [[ $needed ]] || continue
    missing="$(comm -23 <(echo "$needed") <(late_symbols --defined-only "$private/$bridge"))"
    [[ -z $missing ]] || fail "${file##*/} needs $missing, which runtime_bridge.cc must define"
    patchelf --replace-needed libstdc++.so.6 "$bridge" "$file"
    patchelf --add-needed libstdc++.so.6 "$file"
  done
}

# pkg_config FILE DESCRIPTION VERSION INCLUDE_FOLDER: for the library that the file is named after.
pkg_config() {
  local name
  name="$(basename "$1" .pc)"
  install -Dm644 /dev/stdin "$1" <<END
prefix=\${pcfiledir}/../..
libdir=\${prefix}/lib
includedir=\${prefix}/$4

Name: $name
Description: $2
Version: $3
Cflags: -I\${includedir}
Libs: -L\${libdir} -Wl,-rpath,\${libdir} -l$name
END
}

add_build_files() {
  local file api_version
  while read -r file; do
    install -Dm644 "$file" "$root/include/weir/$file"
  done <bazel-bin/tools/package/public_headers.txt
  files_of //c:headers | while read -r file; do
    install -Dm644 "$file" "$drop_in/include/${file#c/}"
  done
  install -Dm644 -t "$root/share/weir" mpi/mpi_transport.cc
  for file in tools/package/files/*.cmake; do
    sed "s/@VERSION@/$version/" "$file" | install -Dm644 /dev/stdin "$root/lib/cmake/Weir/${file##*/}"
  done
  # Bindings ask pkg-config for a version of TensorFlow, so this is the one that TF_Version gives.
  api_version="$(sed -n 's/.*TF_Version() { return "\([0-9.]*\).*/\1/p' c/*.cc)"
  [[ $api_version ]] || fail "found no TF_Version in c/"
  pkg_config "$root/lib/pkgconfig/weir.pc" "A dataflow graph engine for C++20" "$version" include
  pkg_config "$root/lib/pkgconfig/weir_c.pc" "TensorFlow's C API, on Weir" "$version" \
    libtensorflow/include
  pkg_config "$drop_in/lib/pkgconfig/tensorflow.pc" "TensorFlow's C API, on Weir" "$api_version" \
    include
}

add_documents() {
  add_licences "$documents/licenses"
  cp -r LICENSE README.md CHANGELOG.md CONTRIBUTING.md docs examples "$documents"
  rm "$documents/examples/BUILD.bazel"
}

add_binaries
use_system_runtime
make_private "$root" "$private"
add_drop_in
add_build_files
add_documents

archive="$destination/weir-$version-linux-x86_64${plugin:+-cuda}.tar.xz"
tar -c --sort=name --owner=0 --group=0 -C "$stage" "weir-$version" |
  xz --x86 --lzma2=preset=2 --threads=0 >"$archive"
echo "$archive"
