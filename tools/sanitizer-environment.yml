# The compiler of --config=asan and --config=tsan. libFuzzer needs clang.
name: weir-sanitizers
channels:
  - conda-forge
dependencies:
  - clang-22=22.1.0
  - compiler-rt22=22.1.0
  - llvm-tools-22=22.1.0
