#include "weir/nn/master_weights.h"

#include "weir/core/errors.h"
#include "weir/graph/hints.h"
#include "weir/graph/names.h"
#include "weir/graph/variable.h"
#include "weir/graph/variable_ops.h"
#include "weir/nn/initializers.h"
#include "weir/nn/weight_gradient.h"
#include "weir/ops/descent.h"
#include "weir/ops/gradient_rules.h"

namespace weir::nn {
namespace {

Output FindOrAddMaster(const Output& weight) {
  const Graph graph = GraphOf(weight);
  GraphState& state = *GraphAccess::State(graph);
  const std::string name =
      absl::StrCat("master_weights/", LegalName(InfoOf(*GraphAccess::ValueOf(weight).node).name));
  if (const Node* found = state.Find(name); found && found->attrs.contains(kMasterHint)) {
    return Value{found}.output();
  }
  const NameScope outermost(graph, "");
  state.scopes.back().prefix.clear();
  state.scopes.back().controls.clear();  // The zeros wait for nothing.
  state.scopes.back().body = 0;
  Output zeros;
  {
    const NameScope scope(graph, name);
    zeros = Filled(0)(graph, name, kFloat32, weight.shape());
  }
  return WithHint(Variable(graph, name, zeros, {.trainable = false}), kMasterHint);
}

}  // namespace

Output MasterOf(const Output& weight) {
  if (!kHalves.contains(weight.dtype())) return weight;
  return RefreshMaster(FindOrAddMaster(weight), weight);
}

}  // namespace weir::nn
