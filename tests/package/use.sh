#!/usr/bin/env bash
# The user's side of check.sh. It runs in a folder that has weir/, the package, and project/.
set -euo pipefail
weir="$PWD/weir"
examples="$weir/share/doc/weir/examples"

# prints TEXT COMMAND...
prints() {
  local printed
  printed="$("${@:2}" 2>&1)" && [[ $printed == "$1" ]] && return
  printf '%s printed\n%s\nand not\n%s\n' "${*:2}" "$printed" "$1"
  return 1
}

# exports_only LIBRARY PATTERN
exports_only() {
  nm --dynamic --defined-only --demangle --just-symbols "$1" >symbols
  [[ -s symbols ]] && prints "" sed -E "/$2/d" symbols
}

echo "The libraries export only their API."
exports_only "$weir/lib/libweir.so" '^((vtable|typeinfo|typeinfo name) for )?weir::'
prints "" sed -nE '/absl|protobuf|dnnl|hwy|weir::(Node|Device|Program|cpu|onnx|proto)\b/p' symbols
for library in lib/libweir_c.so libtensorflow/lib/libtensorflow.so.2; do
  exports_only "$weir/$library" '^(TFE?_|VERS_1.0)'
done
echo "The libraries that it bundles cannot be taken for a program's own."
prints "" find "$weir/lib/weir/" -type f ! -name 'libweir_*'
nm --dynamic --defined-only --just-symbols "$weir"/lib/weir/* >symbols
prints "" sed -nE '/^weir_/d; /[Aa]bsl|dnnl|hwy/p' symbols

echo "CMake builds the examples, a C program, and one with the system's protobuf and Abseil."
cmake -S project -B build -DCMAKE_PREFIX_PATH="$weir" >/dev/null
cmake --build build --parallel "$(nproc)" >/dev/null
ln -s "$examples" examples
for example in quickstart load_model train user_op; do
  prints "$(sed -n 's|.*std::cout.*// ||p' "$examples/$example.cc")" "build/$example"
done
prints "google.protobuf.Value 6" build/neighbours
prints "0 9" build/from_c model.pb

echo "Only a program that asks for MPI links it, and that is the system's own."
prints "" sed -n /libmpi/p <(ldd "$weir/bin/weir" "$weir"/lib/libweir{,_c}.so build/train)
mpirun=mpirun.mpich
source launch.sh
prints "$(sed -n 's|.*std::cout.*// ||p' "$examples/train_mpi.cc")" launch 2 build/train_mpi

echo "pkg-config serves C++ and plain C. All that the headers' inline functions call is exported."
export PKG_CONFIG_PATH="$weir/lib/pkgconfig:$weir/libtensorflow/lib/pkgconfig"
read -ra flags < <(pkg-config --cflags --libs weir)
c++ -std=c++20 -c -fkeep-inline-functions -ffunction-sections "$examples/quickstart.cc" "${flags[@]}"
c++ quickstart.o -Wl,--gc-sections "${flags[@]}" -o quickstart
prints "$(build/quickstart)" ./quickstart
prints "" comm -23 <(nm --undefined-only --just-symbols quickstart.o | grep 4weir | sort) \
  <(nm --dynamic --defined-only --just-symbols "$weir/lib/libweir.so" | sort)
for name in weir_c tensorflow; do
  read -ra flags < <(pkg-config --cflags --libs "$name")
  cc -std=c99 -Wall -Werror project/run_model.c "${flags[@]}" -o "$name"
  prints "0 9" "./$name" model.pb
done

echo "The package can be moved, and stands in for libtensorflow with no relinking."
mv weir "moved here"
prints "0 9" env LD_LIBRARY_PATH="$PWD/moved here/libtensorflow/lib" ./tensorflow model.pb
prints 'y: float32[2] [3, 6]' "moved here/bin/weir" run model.pb --feed x=x.npy
