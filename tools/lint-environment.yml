# What .ci/run needs beyond environment.yml. Users of Weir never install these.
name: weir-lint
channels:
  - conda-forge
dependencies:
  - buildifier=8.5.1
  - clang-22=22.1.0
  - clang-tools=22.1.0
  - mypy=2.3.0
  - python=3.11
  - ruff=0.16.9
