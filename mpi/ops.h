// The ops that only a data-parallel step uses. mpi.h has the others.

#ifndef WEIR_MPI_OPS_H_
#define WEIR_MPI_OPS_H_

#include <string>
#include <vector>

#include "weir/graph/output.h"

namespace weir::mpi {

// Sends `parts`, which are all float32 or all float64 and have known shapes, and does not wait. It
// gives a ticket. No other bucket of a run has the same `label`.
Output StartMean(const std::string& label, const std::vector<Output>& parts);

// Waits for the mean of each of those parts.
std::vector<Output> FinishMean(const std::string& label, const std::vector<Output>& parts,
                               const Output& ticket);

// Tells the others, without waiting, how many steps this rank has taken. If they have taken another
// number, its later collectives fail. It gives a ticket, with which FinishMean waits for rank 0's
// values of the float64 scalars `rates`.
Output AnnounceStep(const std::string& label, const Output& count,
                    const std::vector<Output>& rates);

}  // namespace weir::mpi

#endif  // WEIR_MPI_OPS_H_
