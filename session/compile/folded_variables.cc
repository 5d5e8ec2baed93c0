#include "weir/session/compile/folded_variables.h"

#include <algorithm>
#include <mutex>

#include "weir/core/errors.h"
#include "weir/core/memory.h"
#include "weir/graph/builder.h"

namespace weir {
namespace {

// Null if it is not to be had without a run, or does not fit, which that run will report.
ConstantPtr PresentValue(const Node& variable, const Tensor& cell) {
  ConstantPtr value;
  if (cell.ok() && cell.device() == kCpu) {
    value = Constant::Of(TensorAccess::ReadOnly(cell));
  } else if (const Node* initial = variable.graph->Find(InfoOf(variable).initial_value);
             !cell.ok() && initial != nullptr) {
    value = Value{initial}.constant();
  }
  const Value declared{&variable};
  const bool fits = value != nullptr && value->dtype() == declared.dtype() &&
                    value->shape().CompatibleWith(declared.shape());
  return fits ? value : nullptr;
}

}  // namespace

Status ReplaceByConstant(Value placeholder, const ConstantPtr& value) {
  Node& node = placeholder.node->graph->node(placeholder.node->id);
  node.op = &kConstOp;
  node.op_name = kConstOp.name;
  node.attrs = ConstAttrs(value);
  WEIR_RETURN_IF_ERROR(ParseAttrs(node));
  return InferOutputs(node);
}

Status ReplaceByConstant(const WorkingGraph::Variable& variable, const ConstantPtr& value) {
  WEIR_RETURN_IF_ERROR(ReplaceByConstant(variable.before, value));
  return ReplaceByConstant(variable.has_value, Constant::Of(Tensor::Scalar(true)));
}

Result<std::vector<FoldedVariable>> FoldVariables(WorkingGraph& working, const Request& request,
                                                  StoreState& store) {
  std::vector<FoldedVariable> folded;
  if (working.variables.empty()) return folded;
  const std::scoped_lock lock(store.mutex);
  for (const WorkingGraph::Variable& variable : std::exchange(working.variables, {})) {
    const VariableInfo info = InfoOf(*variable.source);
    const Tensor& cell = store.Locked<VariableCell>(info.name).value;
    const bool folds = info.seldom_written && variable.after.node == nullptr &&
                       std::ranges::count(request.changing, &cell) == 0;
    if (const ConstantPtr value = folds ? PresentValue(*variable.source, cell) : nullptr) {
      WEIR_RETURN_IF_ERROR(ReplaceByConstant(variable, value));
      folded.push_back({&cell, TensorAccess::ReadOnly(cell)});
    } else {
      working.variables.push_back(variable);
    }
  }
  return folded;
}

}  // namespace weir
