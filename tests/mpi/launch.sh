# shellcheck shell=bash
# Sourced by the tests that start ranks. They may set $mpirun first.
#
# MPICH names a job's shared memory by its launcher's process id and the second in which it began.
# Bazel's sandboxes repeat process ids but share /dev/shm, so these tests must run outside them.
: "${mpirun:=$PWD/external/weir_mpi/mpirun}"

# launch RANKS COMMAND...: MPICH's ranks talk through shared memory, and its launcher over loopback.
launch() {
  UCX_TLS=self,sm FI_PROVIDER=tcp FI_TCP_IFACE=lo env -u XML_OUTPUT_FILE -u TEST_PREMATURE_EXIT_FILE \
    "$mpirun" -launcher fork -hosts 127.0.0.1 -localhost 127.0.0.1 -n "$@" </dev/null
}
