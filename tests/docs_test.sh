#!/usr/bin/env bash
# The documents and the examples say what the programs do.
set -euo pipefail

# program N PAGE: its Nth piece of C++.
program() { awk -v n="$1" '/^```$/ { on = 0 } on; /^```cpp$/ { on = ++seen == n }' "$2"; }

echo "The README and the guide to training show the examples' own code."
diff examples/first_run.cc <(program 1 README.md)
diff examples/quickstart.cc <(program 2 README.md)
diff examples/train.cc <(program 1 docs/training.md)

echo "Each piece of C++ in the guide is from the example that was last linked before it."
pieces=0
while IFS= read -r line; do
  if [[ $line =~ \(\.\./(examples/[a-z_]+\.cc)\) ]]; then example="${BASH_REMATCH[1]}"; fi
  [[ $line == '```cpp' ]] || continue
  piece=
  while read -r line && [[ $line != '```' ]]; do piece+="$line"$'\n'; done
  [[ $(sed 's/^ *//' "$example")$'\n' == *"$piece"* ]] || { echo "$example lacks: $piece" && exit 1; }
  ((++pieces))
done <docs/guide.md
((pieces > 0))

echo "Each example prints what its last comment says."
for example in examples/*.cc; do
  diff <("${example%.cc}") <(sed -n 's|.*std::cout.*// ||p' "$example")
done

echo "docs/ops.md is current."
diff docs/ops.md <(tools/list_ops)
