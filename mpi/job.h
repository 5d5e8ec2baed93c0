// This process's part in the job.

#ifndef WEIR_MPI_JOB_H_
#define WEIR_MPI_JOB_H_

#include <future>
#include <string>

#include "weir/mpi/exchange.h"

namespace weir::mpi {

// A collective that is under way. It owns its memory, so it may be dropped at any time.
struct Pending {
  std::string label;
  std::future<Result<Delivery>> delivery;
};

// Fails unless the process is between Init and Finalize.
Status CheckJoined();

// Hands a collective to the thread that performs them all, in order.
Pending Start(Collective collective);

// A CancelScope ends the wait, though not the collective.
Result<Delivery> Finish(Pending pending);

inline Result<Delivery> Perform(Collective collective) {
  return Finish(Start(std::move(collective)));
}

}  // namespace weir::mpi

#endif  // WEIR_MPI_JOB_H_
