# What building and testing the Python package needs. The stable ABI is that of this Python.
name: weir-python
channels:
  - conda-forge
dependencies:
  - python=3.12
  - nanobind=2.12.0
  - numpy=2.5.4
  - hatchling=1.32.4
  - ml_dtypes=0.5.4
  - pytest=9.1.1
