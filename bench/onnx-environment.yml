# What exports the models of compare_onnx.py. It is never part of the build.
name: weir-onnx
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pytorch-cpu
  - onnx
