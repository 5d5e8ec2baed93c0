# The MPI that //mpi is built with, unless $MPI_HOME names another. No other target installs it.
name: weir-mpi
channels:
  - conda-forge
dependencies:
  - mpich=5.0.2
