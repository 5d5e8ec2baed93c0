# A peer of compare_planes.py and compare_training.py. It is never part of the build.
name: weir-pytorch
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pytorch-cpu
