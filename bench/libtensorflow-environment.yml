# The peer that compare.py times on small graphs. The build never uses it.
name: weir-libtensorflow
channels:
  - conda-forge
dependencies:
  - libtensorflow=*=cpu*
