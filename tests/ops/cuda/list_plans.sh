#!/usr/bin/env bash
# usage: bazel run //tests/ops/cuda:list_plans -- [MODEL [OPTION]... --]...
# Lists each model's plan for the emulated GPU, which runs none of it, in float32 and in float16. The
# options are those of `weir inspect`. It fails if the CPU is left anything but counting.
set -uo pipefail
weir="$(realpath "$1")"
WEIR_CUDA_PLUGIN="$(realpath "$2")"
export WEIR_CUDA_PLUGIN
shift 2
cd "${BUILD_WORKING_DIRECTORY:-.}" || exit 1

status=0
while (($# > 0)); do
  model=()
  while (($# > 0)) && [[ $1 != -- ]]; do model+=("$1") && shift; done
  shift
  for precision in full f16; do
    plan="$("$weir" inspect "${model[@]}" --plan --device gpu --tuning off --precision $precision | sed -n '/^segment/,$p')" || status=1
    echo "$plan"
    # Sizes are small integers, and a branch is only a call.
    left="$(grep -E '^ *[0-9]+ +cpu ' <<<"$plan" | grep -vE ' cpu +(Stateless)?(If|While|Case) |-> (int32|int64|bool)\[[0-9]?\]')"
    echo "== ${model[0]} in $precision: $(grep -cE '^ *[0-9]+ +gpu ' <<<"$plan") steps on the GPU${left:+, and on the CPU:$'\n'$left}"
    [[ -z $left && -n $plan ]] || status=1
  done
done
exit $status
