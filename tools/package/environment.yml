# What tools/package.sh needs beyond the build. Only a later patchelf than the build's renames symbols.
name: weir-package
channels:
  - conda-forge
dependencies:
  - patchelf=0.19.2
  - xz=5.8
