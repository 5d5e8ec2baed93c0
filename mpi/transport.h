// All that Weir asks of MPI. Implementations of MPI differ in their ABI, so the package has
// mpi_transport.cc as source, and this header for it. It is not part of the API.

#ifndef WEIR_MPI_TRANSPORT_H_
#define WEIR_MPI_TRANSPORT_H_

#include <memory>
#include <span>

#include "weir/mpi/mpi.h"

namespace weir {
namespace [[gnu::visibility("default")]] mpi {

struct Place {
  int rank = 0;
  int size = 1;
  int local_rank = 0;
};

// One transfer at a time, in place. All that it was given must stay until Poll returns true, which
// after an error may be never.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual Place place() const = 0;

  virtual Status StartSum(void* data, int count, DType dtype) = 0;
  virtual Status StartBroadcast(void* data, int bytes, int root) = 0;
  // Rank r gives the sizes[r] bytes at offsets[r].
  virtual Status StartGather(void* data, std::span<const int> sizes,
                             std::span<const int> offsets) = 0;

  // Moves the transfer on, and says whether it has finished.
  virtual Result<bool> Poll() = 0;

  // Every rank calls this, with no transfer under way.
  virtual Status Close() = 0;

  // Ends all the ranks, if it can. It may be called while another thread polls.
  virtual void Abort(int exit_status) = 0;
};

// Init, where `open` gives the transport, or null for a job of one rank.
Status Join(Result<std::unique_ptr<Transport>> (*open)(), const InitOptions& options);

}  // namespace mpi
}  // namespace weir

#endif  // WEIR_MPI_TRANSPORT_H_
