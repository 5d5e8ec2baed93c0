#include "weir/nn/layer.h"

#include "weir/core/dtype_table.h"
#include "weir/core/errors.h"
#include "weir/graph/node.h"

namespace weir::nn {

Output Layer::Scoped(const Output& x, const std::function<Output()>& build) {
  if (!x.ok()) return Output(x.status());
  const Node& node = *GraphAccess::ValueOf(x).node;
  if (node.graph != GraphAccess::State(graph_).get()) {
    graph_ = GraphAccess::GraphOf(node);
    weights_.clear();
  }
  if (name_.empty()) return Fail("it needs a name");
  const NameScope scope(graph_, name_);
  return build();
}

Output Layer::Fail(std::string_view problem) const {
  const Status error = InvalidArgument("the layer '", name_, "': ", problem);
  GraphAccess::State(graph_)->NoteError(error);
  return Output(error);
}

Output Layer::Weight(std::string_view name, DType dtype, const Shape& shape,
                     const Initializer& initializer, const VariableOptions& options) {
  if (!shape.known()) {
    return Fail(absl::StrCat("its ", name, " would be ", shape, ", but needs known sizes"));
  }
  const auto [entry, added] = weights_.try_emplace(std::string(name));
  Output& weight = entry->second;
  if (added) {
    const std::string full_name = FullName(name);
    if (const Node* other = GraphAccess::State(graph_)->Find(full_name)) {
      return weight =
                 Fail(absl::StrCat("the name '", full_name, "' is taken by ", other->Describe()));
    }
    if (!initializer) return weight = Fail(absl::StrCat("its ", name, " has no initializer"));
    if (options.trainable && !kFloats.contains(dtype)) {
      return weight = Fail(absl::StrCat("its ", name, " would be ", dtype,
                                        ", but only floats can be trained. Cast the input."));
    }
    Output initial_value;
    {
      const NameScope scope(graph_, absl::StrCat(name, "/initial"));
      GraphAccess::State(graph_)->scopes.back().controls.clear();
      initial_value = initializer(graph_, full_name, dtype, shape);
    }
    weight = Variable(graph_, name, initial_value, options);
  }
  if (!weight.ok() || (weight.dtype() == dtype && weight.shape() == shape)) return weight;
  return Fail(absl::StrCat("its ", name, " is ", weight.dtype(), weight.shape(),
                           ", but this input needs ", dtype, shape));
}

std::string Layer::FullName(std::string_view name) const {
  return absl::StrCat(GraphAccess::State(graph_)->scopes.back().prefix, name);
}

}  // namespace weir::nn
