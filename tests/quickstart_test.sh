#!/usr/bin/env bash
# The README shows the quickstart's own code, and the quickstart prints what its last comment says.
set -euo pipefail
program="$1" source="$2" readme="$3"

diff "$source" <(sed -n '/^```cpp$/,/^```$/{/^```/!p}' "$readme")
diff <("$program") <(sed -n 's|.*std::cout.*// ||p' "$source")
