# What check_wheel.sh tries the wheel on: a later Python than it is built with.
name: weir-wheel
channels:
  - conda-forge
dependencies:
  - auditwheel=6.6.0
  - python=3.13
