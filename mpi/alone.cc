// Stands in for mpi_transport.cc where there is no MPI. The job always has one rank.

#include "weir/mpi/transport.h"

namespace weir::mpi {

Status Init(const InitOptions& options) {
  return Join([]() -> Result<std::unique_ptr<Transport>> { return nullptr; }, options);
}

}  // namespace weir::mpi
