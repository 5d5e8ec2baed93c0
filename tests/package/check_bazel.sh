#!/usr/bin/env bash
# usage: tests/package/check_bazel.sh [--quick] [BAZEL_OPTION]...
# Builds and runs the quickstart in a new Bazel workspace, which takes this checkout's last commit
# through git_repository. That compiles the whole library again. With --quick it analyses all of
# that, but builds only the generated files, whose paths differ in another workspace.
set -euo pipefail
quick=false
[[ ${1-} != --quick ]] || { quick=true && shift; }
checkout="$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/../.." && pwd)"
bazel="$checkout/bazelw"

work="$(mktemp -d)"
cd "$work"
trap '"$bazel" clean --expunge &>/dev/null; rm -rf "$work"' EXIT

# The workspace is the one that the manual shows: its code blocks, each named by its first line.
block() { sed -n "/^# $1\$/,/^\`\`\`\$/{/^\`\`\`/!p}" "$checkout/docs/install.md"; }
block WORKSPACE | sed -e "s|remote = .*|remote = \"file://$checkout\",|" \
  -e "s|commit = .*|commit = \"$(git -C "$checkout" rev-parse HEAD)\",|" >WORKSPACE
block .bazelrc >.bazelrc
block BUILD.bazel >BUILD.bazel
cp "$checkout/examples/quickstart.cc" app.cc

if $quick; then
  "$bazel" build "$@" --nobuild //:app @weir//tools:weir @weir//c:libweir_c.so
  "$bazel" build "$@" @weir//proto:saved_model_gen @weir//ops/tune:built_in_profiles
else
  "$bazel" build "$@" //:app
  diff <(bazel-bin/app) <(sed -n 's|.*std::cout.*// ||p' app.cc)
fi

# So far the workspace has had no MPI.
block 'WORKSPACE, for MPI' >>WORKSPACE
"$bazel" build "$@" --nobuild @weir//mpi
echo "A workspace can depend on Weir."
