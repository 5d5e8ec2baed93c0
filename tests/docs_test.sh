#!/usr/bin/env bash
# The documents and the examples say what the programs do.
set -euo pipefail

first_program() { sed -n '/^```cpp$/,/^```$/{/^```$/q;/^```/!p}' "$1"; }

echo "The README and the guide to training show the examples' own code."
diff examples/quickstart.cc <(first_program README.md)
diff examples/train.cc <(first_program docs/training.md)

echo "Each example prints what its last comment says."
for example in examples/*.cc; do
  diff <("${example%.cc}") <(sed -n 's|.*std::cout.*// ||p' "$example")
done

echo "docs/ops.md is current."
diff docs/ops.md <(tools/list_ops)
