# What building and testing Weir needs. Any edit makes a new prefix and rebuilds everything.
name: weir
channels:
  - conda-forge
dependencies:
  - bazel=7.7.1
  - openjdk=21
  - gxx_impl_linux-64=14.4.0
  - sysroot_linux-64=2.28
  - lld=21.1.8
  - libprotobuf=6.33.5
  - libprotobuf-static=6.33.5
  - libabseil=20260107.1
  - onednn=3.13.4=threadpool*
  - libhwy=1.4.0
  - gtest=1.17.0
  - gmock=1.17.0
  - rapidcheck=2023.4.13
  - benchmark=1.9.5
  - cli11=2.7.2
  - dlpack=1.3
  - zlib=1.3.2
  - re2=2025.11.05
  - libjpeg-turbo=3.2.0
  - libpng=1.6.59
  - libutf8proc=2.11.3
  - eigen=5.0.1
  - patchelf=0.17.2
