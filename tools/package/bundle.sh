# shellcheck shell=bash
# Sourced, after stage.sh, by the scripts that ship Weir with other people's libraries. They set
# $plugin if they ship the CUDA plug-in.

PATH="$(tools/env.sh tools/package/environment.yml)/bin:$PATH"

fail() { echo "$0: $*" >&2 && exit 1; }
files_of() { ./bazelw cquery --output=files "$1" 2>/dev/null; }

# library TARGET COPY LIBRARIES [SYSTEM_FOLDER]: as relocate, and names the library after its file.
library() {
  relocate "$@"
  patchelf --set-soname "${2##*/}" "$2"
}

symbols_of() { "$binutils-nm" --dynamic --defined-only --just-symbols --without-symbol-versions "$@"; }

# make_private ROOT LIBRARIES [LIBRARY]...: a process has one library of each name, and one symbol.
# A program may have another build of oneDNN, Abseil, RE2 or the like, perhaps inside another
# library, so ours get new names for both, in each file under ROOT. So does all of each LIBRARY.
make_private() {
  local bundled=("$2"/lib{absl_,dnnl,hwy,re2,turbojpeg,utf8proc}*) replacements=() file name
  {
    symbols_of "${bundled[@]}" | grep -E '[Aa]bsl|dnnl|hwy|__itt|3re2|utf8proc|^tj|^TJ'
    for file in "${@:3}"; do symbols_of "$file" | grep -v '^[A-Z_]*[0-9.]*$'; done
  } | sed 's/.*/& weir_&/' | sort -u >"$stage/new_names"
  for file in "${bundled[@]}" "${@:3}"; do
    name="libweir_${file##*/lib}"
    replacements+=(--replace-needed "${file##*/}" "$name")
    patchelf --set-soname "$name" "$file"
    mv "$file" "$2/$name"
  done
  find "$1" -type f | while read -r file; do
    patchelf "${replacements[@]}" "$file"
    patchelf --rename-dynamic-symbols "$stage/new_names" "$file"
  done
}

# add_licence_of PACKAGE FOLDER [PREFIX]: a conda package's licences are not installed, but stay in
# the installer's cache.
add_licence_of() {
  local from="${3:-$prefix}" unpacked
  unpacked="$(sed -n 's/.*"extracted_package_dir": *"\([^"]*\)".*/\1/p' "$from/conda-meta/$1"-[0-9]*.json)"
  [[ -d $unpacked/info/licenses ]] ||
    fail "the licence of $1 is gone from '$unpacked'. Remove $from to install it again."
  cp -r "$unpacked/info/licenses" "$2/$1"
}

# add_licences FOLDER
add_licences() {
  local name cuda licence
  mkdir -p "$1"
  for name in cli11 dlpack eigen libabseil libhwy libjpeg-turbo libpng libprotobuf-static libutf8proc \
    onednn re2 zlib; do
    add_licence_of "$name" "$1"
  done
  install -Dm644 tools/package/files/utf8_range.LICENSE "$1/utf8_range/LICENSE"
  [[ $plugin ]] || return 0

  for licence in $(files_of @weir_cudnn_frontend//:licenses); do
    install -Dm644 -t "$1/cudnn-frontend" "$(./bazelw info output_base 2>/dev/null)/$licence"
  done

  # The plug-in has CUDA's runtime in it. NVIDIA's installers each put the licence somewhere else.
  cuda="${CUDA_HOME:-${CUDA_PATH:-/usr/local/cuda}}"
  for licence in "$cuda"/{EULA.txt,LICENSE,dist-info/*cuda_runtime*/licenses/License.txt} \
    /usr/share/doc/cuda-cudart-[0-9]*/copyright; do
    [[ ! -f $licence ]] || install -Dm644 "$licence" "$1/cudart/LICENSE"
  done
  [[ -d $1/cudart ]] || fail "found no licence in $cuda; WEIR_CUDA=0 does without CUDA"
}
