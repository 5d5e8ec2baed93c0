// An importer may build the values of some tensors into the nodes that it makes, as ONNX's does
// with shapes, axes and conditions. A request that feeds one of them needs other nodes.

#ifndef WEIR_SESSION_CONTROL_ASSUMPTIONS_H_
#define WEIR_SESSION_CONTROL_ASSUMPTIONS_H_

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "weir/session/control/raise.h"

namespace weir {

using TensorNames = absl::flat_hash_set<std::string>;

// How to get those other nodes. No file can hold it, so a graph that has been saved has none.
struct Reimport {
  // The model's graph, with a placeholder for each of these tensors.
  std::function<Result<Graph>(const TensorNames& fed)> import;
  // The tensors that the model names, and that so have the same meaning in each such graph.
  TensorNames tensors;
  // Those of them that the model allows to be fed with other shapes than they have.
  TensorNames resizable;
};

// The importer calls this last. It adds a node that lists the tensors whose values were assumed.
Status RecordAssumptions(const Graph& graph, std::vector<std::string> assumed, Reimport reimport);

// The same request of a graph that assumes nothing of its feeds. Nothing if its own does not.
Result<std::optional<Raised>> Revise(const Request& request);

}  // namespace weir

#endif  // WEIR_SESSION_CONTROL_ASSUMPTIONS_H_
