#!/usr/bin/env bash
# The documents and the examples say what the programs do.
set -euo pipefail

echo "The README shows the quickstart's own code."
diff examples/quickstart.cc <(sed -n '/^```cpp$/,/^```$/{/^```/!p}' README.md)

echo "Each example prints what its last comment says."
for example in examples/*.cc; do
  diff <("${example%.cc}") <(sed -n 's|.*std::cout.*// ||p' "$example")
done

echo "docs/ops.md is current."
diff docs/ops.md <(tools/list_ops)
