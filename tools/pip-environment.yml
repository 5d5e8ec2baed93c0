# What fetches the headers of cuDNN's frontend, which only PyPI has. See bazel/deps.bzl.
name: weir-pip
channels:
  - conda-forge
dependencies:
  - pip
  - python=3.11
