# shellcheck shell=bash
# Sourced, in the repository's root, by the scripts that write an archive which unpacks anywhere.

prefix="$(tools/env.sh)"
binutils="$prefix/bin/x86_64-conda-linux-gnu"
stage="$(mktemp -d)"
trap 'rm -rf "$stage"' EXIT

# relocate TARGET COPY LIBRARIES [SYSTEM_FOLDER]: copies what a target such as tools:weir has built,
# and puts those of the prefix's libraries that it needs in the folder LIBRARIES. The copy looks
# there, by a path from its own folder, and then in SYSTEM_FOLDER.
relocate() {
  local built="bazel-bin/${1/://}" copy="$2" libraries="$3"
  mkdir -p "$libraries"
  install -D "$built" "$copy"
  "$binutils-strip" --strip-unneeded "$copy"
  "$prefix/bin/patchelf" "$copy" --set-rpath \
    "\$ORIGIN/$(realpath --no-symlinks --relative-to="$(dirname "$copy")" "$libraries")${4:+:$4}"
  ldd "$built" | awk -v prefix="$prefix/" 'index($3, prefix) == 1 { print $3 }' |
    xargs -r install -C -t "$libraries"
}
