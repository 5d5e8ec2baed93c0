// Variables that a plan takes as constants, so that they are folded and packed as a frozen graph's
// are. That is only a cache: once one of them is written, the plan is compiled again.

#ifndef WEIR_SESSION_COMPILE_FOLDED_VARIABLES_H_
#define WEIR_SESSION_COMPILE_FOLDED_VARIABLES_H_

#include <vector>

#include "weir/session/compile/working_graph.h"
#include "weir/session/store/store_state.h"

namespace weir {

struct FoldedVariable {
  // For a caller that holds the store's lock.
  bool outdated() const { return cell->data() != value.data() || cell->shape() != value.shape(); }

  const Tensor* cell;
  // Tensor() if the cell had none, and the plan took the initial value. While this shares the
  // buffer, an update must go to another.
  Tensor value;
};

// Makes the working graph read `value` for a variable that it does not write.
Status ReplaceByConstant(Value placeholder, const ConstantPtr& value);
Status ReplaceByConstant(const WorkingGraph::Variable& variable, const ConstantPtr& value);

// Replaces, and drops from the working graph's list, each variable that is seldom written and that
// is neither written here nor among the request's `changing`.
Result<std::vector<FoldedVariable>> FoldVariables(WorkingGraph& working, const Request& request,
                                                  StoreState& store);

}  // namespace weir

#endif  // WEIR_SESSION_COMPILE_FOLDED_VARIABLES_H_
