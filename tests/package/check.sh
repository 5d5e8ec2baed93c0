#!/usr/bin/env bash
# usage: tests/package/check.sh [ARCHIVE]
# Unpacks the package outside the checkout, and uses it there with the system's own compiler. By
# default it writes the CPU package first. As root, it installs the Debian packages that it lacks.
set -euo pipefail
archive="${1:+$(realpath "$1")}"
cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/../.."

needed=(cmake g++ make pkg-config xz-utils libabsl-dev libdlpack-dev libprotobuf-dev libmpich-dev mpich)
if ! dpkg --status "${needed[@]}" &>/dev/null; then
  ((EUID == 0)) || { echo "This needs Debian's ${needed[*]}." >&2 && exit 1; }
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${needed[@]}" >/dev/null
fi

source tests/package/apart.sh
[[ $archive ]] || archive="$(tools/package.sh --cpu "$work")"
bytes="$(stat -c %s "$archive")"
echo "${archive##*/} has $bytes bytes."
[[ $archive == *-cuda.* ]] || ((bytes < 27000000)) || { echo "That is 27 MB or more." && exit 1; }

mkdir "$work/weir"
tar -xf "$archive" -C "$work/weir" --strip-components=1
cp -r tests/package/{project,use.sh} tests/mpi/launch.sh "$work"

echo "Nothing looks in the build's cache or the checkout."
readelf --dynamic "$work"/weir/{bin/weir,lib/*.so,lib/weir/*,libtensorflow/lib/*.so} |
  grep -v '^File:' >"$work/dynamic"
if grep -rIF -e "$cache" -e "$PWD/" "$work"/weir/{lib,libtensorflow/lib} "$work/dynamic"; then exit 1; fi

cd "$work"
apart ./use.sh
