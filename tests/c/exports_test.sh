#!/usr/bin/env bash
# usage: exports_test.sh NM
# The library exports what the headers declare, under TensorFlow's version, and nothing else.
set -euo pipefail
declared() {
  cat c/tensorflow/c/{,eager/}*.h | tr '\n' ' ' | grep -oE ' TF_CAPI_EXPORT [^(]*\(' |
    sed -nE 's/.*\b(TFE?_\w+)\($/\1@@VERS_1.0/p'
}
exported() { "$1" --dynamic --defined-only --just-symbols c/libweir_c.so | sed '/^VERS_1.0/d'; }
diff <(declared | sort) <(exported "$1" | sort)
(($(exported "$1" | wc -l) > 250))
