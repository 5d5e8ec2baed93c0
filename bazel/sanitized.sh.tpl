#!/bin/sh
# Runs a program so that its first report ends it, and has names and lines. The caller's options win.
common="halt_on_error=1:external_symbolizer_path=%{clang}/bin/llvm-symbolizer-22"
# Weir turns a failed allocation into an error, and its tests ask for absurd ones.
export ASAN_OPTIONS="$common:allocator_may_return_null=1:handle_abort=1:$ASAN_OPTIONS"
export UBSAN_OPTIONS="$common:print_stacktrace=1:$UBSAN_OPTIONS"
# oneDNN, Abseil and protobuf are prebuilt, so their own synchronisation cannot be seen.
export TSAN_OPTIONS="$common:allocator_may_return_null=1:ignore_noninstrumented_modules=1:$TSAN_OPTIONS"
exec "$@"
