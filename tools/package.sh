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
PATH="$(tools/env.sh tools/package/environment.yml)/bin:$PATH"

fail() { echo "$0: $*" >&2 && exit 1; }
files_of() { ./bazelw cquery --output=files "$1" 2>/dev/null; }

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

# library TARGET COPY LIBRARIES [SYSTEM_FOLDER]: as relocate, and names the library after its file.
library() {
  relocate "$@"
  patchelf --set-soname "${2##*/}" "$2"
}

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

# A process has one library of each name, and one symbol. A program may have another build of oneDNN,
# Abseil, RE2 or the like, perhaps inside another library, so ours get new names for both.
make_private() {
  local bundled=("$private"/lib{absl_,dnnl,hwy,re2,turbojpeg,utf8proc}*) replacements=() file name
  "$binutils-nm" --dynamic --defined-only --just-symbols --without-symbol-versions "${bundled[@]}" |
    sed -nE 's/(.*([Aa]bsl|dnnl|hwy|__itt|3re2|utf8proc)|^tj|^TJ).*/& weir_&/p' | sort -u >"$stage/new_names"
  for file in "${bundled[@]}"; do
    name="libweir_${file##*/lib}"
    replacements+=(--replace-needed "${file##*/}" "$name")
    patchelf --set-soname "$name" "$file"
    mv "$file" "$private/$name"
  done
  find "$root" -type f | while read -r file; do
    patchelf "${replacements[@]}" "$file"
    patchelf --rename-dynamic-symbols "$stage/new_names" "$file"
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

# A conda package's licences are not installed, but stay in the installer's cache.
add_licence_of() {
  local unpacked
  unpacked="$(sed -n 's/.*"extracted_package_dir": *"\([^"]*\)".*/\1/p' \
    "$prefix/conda-meta/$1"-[0-9]*.json)"
  [[ -d $unpacked/info/licenses ]] ||
    fail "the licence of $1 is gone from '$unpacked'. Remove $prefix to install it again."
  cp -r "$unpacked/info/licenses" "$documents/licenses/$1"
}

add_documents() {
  local name cuda licence
  mkdir -p "$documents/licenses"
  cp -r LICENSE README.md CHANGELOG.md CONTRIBUTING.md docs examples "$documents"
  rm "$documents/examples/BUILD.bazel"
  for name in cli11 dlpack eigen libabseil libhwy libjpeg-turbo libpng libprotobuf-static libutf8proc \
    onednn re2 zlib; do
    add_licence_of "$name"
  done
  install -Dm644 tools/package/files/utf8_range.LICENSE "$documents/licenses/utf8_range/LICENSE"
  [[ $plugin ]] || return 0

  for licence in $(files_of @weir_cudnn_frontend//:licenses); do
    install -Dm644 -t "$documents/licenses/cudnn-frontend" \
      "$(./bazelw info output_base 2>/dev/null)/$licence"
  done

  # The plug-in has CUDA's runtime in it. NVIDIA's installers each put the licence somewhere else.
  cuda="${CUDA_HOME:-${CUDA_PATH:-/usr/local/cuda}}"
  for licence in "$cuda"/{EULA.txt,LICENSE,dist-info/*cuda_runtime*/licenses/License.txt} \
    /usr/share/doc/cuda-cudart-[0-9]*/copyright; do
    [[ ! -f $licence ]] || install -Dm644 "$licence" "$documents/licenses/cudart/LICENSE"
  done
  [[ -d $documents/licenses/cudart ]] || fail "found no licence in $cuda; --cpu does without CUDA"
}

add_binaries
use_system_runtime
make_private
add_drop_in
add_build_files
add_documents

archive="$destination/weir-$version-linux-x86_64${plugin:+-cuda}.tar.xz"
tar -c --sort=name --owner=0 --group=0 -C "$stage" "weir-$version" |
  xz --x86 --lzma2=preset=2 --threads=0 >"$archive"
echo "$archive"
