// What data-parallel training must find out about a graph.

#ifndef WEIR_MPI_SURVEY_H_
#define WEIR_MPI_SURVEY_H_

#include <cstddef>
#include <vector>

#include "weir/graph/node.h"
#include "weir/mpi/agreement.h"

namespace weir::mpi {

// The positions of `gradients`, in the order in which a backward pass comes to them.
std::vector<size_t> OrderOfArrival(const std::vector<Output>& gradients);

// The variables that a training run writes on its way to `outputs`, but for an earlier step's.
std::vector<Output> VariablesWrittenFor(const std::vector<Output>& outputs);

// A fact for each node that `step` needs. The nodes that lead to `gradients` read each rank's own
// data, so their shapes, seeds and constants are left out. Those of the optimiser are not.
std::vector<Fact> FactsOf(const Output& step, const std::vector<Output>& gradients);

// The nodes that keep a random stream, in the graph and in its branches and loops.
std::vector<const Node*> RandomNodesOf(const Graph& graph);

}  // namespace weir::mpi

#endif  // WEIR_MPI_SURVEY_H_
