# shellcheck shell=bash

# The IDX files of 100 images. Those of class 0 are black, and those of class 1 grey.
write_part() {
  printf '\0\0\10\1\0\0\0\144' >"$1-labels-idx1-ubyte"
  printf '\0\0\10\3\0\0\0\144\0\0\0\34\0\0\0\34' >"$1-images-idx3-ubyte"
  for class in 0 1; do
    head -c 50 /dev/zero | tr '\0' "\\$class" >>"$1-labels-idx1-ubyte"
    head -c $((50 * 784)) /dev/zero | tr '\0' "\\${class}00" >>"$1-images-idx3-ubyte"
  done
}
