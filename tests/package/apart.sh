# shellcheck shell=bash
# Sourced, in the repository's root, by the checks that use Weir as somebody without its build does.

work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
cache="$(dirname "$(tools/env.sh)")"

# In a mount namespace of its own, a command finds the cache empty.
hide_cache=(unshare --map-root-user --mount sh -c 'mount -t tmpfs none "$0" && exec "$@"' "$cache")
if ! "${hide_cache[@]}" true; then
  echo "This system gives no mount namespace, so the cache stays in view."
  hide_cache=()
fi

apart() { "${hide_cache[@]}" env -i PATH=/usr/bin:/bin HOME="$work" "$@"; }
