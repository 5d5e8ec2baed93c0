#!/usr/bin/env bash
# usage: python/stage.sh DIR
# Builds the package, and puts in DIR/weir all that its wheel holds. It has the CUDA plug-in if that
# can be built here.
set -euo pipefail
root="$(realpath "$1")/weir"
cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.."
# pip builds in a copy of the repository that it then deletes, so nobody would remove its outputs.
[[ -e bazel-bin ]] && is_fresh=false || is_fresh=true
source tools/package/stage.sh
source tools/package/bundle.sh

plugin="$(files_of //tools:cuda_plugin)"
./bazelw build //python:package ${plugin:+//python:libweir_cuda.so //ops/cuda:libweir_cuda_unlinked.so} >&2

private="$root/lib"
relocate python:site/weir/_core.abi3.so "$root/_core.abi3.so" "$private"
if [[ $plugin ]]; then
  # Where the wheels of the extra [cuda] put NVIDIA's libraries, and then where its installer does.
  nvidia='$ORIGIN/../nvidia/cu13/lib:$ORIGIN/../nvidia/cudnn/lib:/usr/local/cuda/lib64'
  library python:libweir_cuda.so "$root/libweir_cuda.so" "$private" "$nvidia"
  library ops/cuda:libweir_cuda_unlinked.so "$private/libweir_cuda_unlinked.so" "$private"
fi
"$binutils-strip" --strip-unneeded "$private"/lib{dnnl,stdc++}.so.*

# A wheel must run on a far older libstdc++ than Weir can, and shares no C++ with its process. So it
# has one of its own.
make_private "$root" "$private" "$private/libstdc++.so.6"
# The unwinder must be the system's libgcc, but Highway needs a float16 function from GCC 12's.
mv "$private"/lib{,weir_}gcc_s.so.1
patchelf --set-soname libweir_gcc_s.so.1 "$private/libweir_gcc_s.so.1"
patchelf --replace-needed lib{,weir_}gcc_s.so.1 "$private"/libweir_hwy.so.*
# The versions of those symbols are renamed too, as they now ask nothing of the system.
find "$root" -type f -exec env LC_ALL=C sed -i \
  's/GLIBCXX_3/WEIRCXX_3/g; s/CXXABI_/WEIRAB_/g; s/GCC_12\./WEI_12./g' {} +

files_of //python:package | while read -r file; do
  [[ $file == *.so ]] || install -Dm644 "$file" "$root/${file#*/site/weir/}"
done
add_licences "$root/licenses"
cp -r "$prefix"/share/licenses/{gcc-libs,libstdc++} "$root/licenses"
add_licence_of nanobind "$root/licenses" "$(tools/env.sh python/environment.yml)"
if $is_fresh; then ./bazelw clean --expunge >&2; fi
