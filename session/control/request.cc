#include "weir/session/control/request.h"

#include "weir/core/errors.h"

namespace weir {
namespace {

// The dtype of a value whose node could not be inferred, as the nodes that read it declare it.
DType DTypeForReaders(Value value) {
  for (const Node* reader : value.node->graph->nodes()) {
    const int count = static_cast<int>(reader->inputs.size());
    for (int i = 0; i < count && reader->op != nullptr; ++i) {
      const InputTypes* types = reader->op->schema.TypesOf(i, count);
      if (reader->inputs[i] != value || types == nullptr) continue;
      const DType dtype = AttrReader(reader->attrs).Optional(types->attr, kUnknownDType);
      if (dtype != kUnknownDType) return dtype;
    }
  }
  return kUnknownDType;
}

}  // namespace

Result<Operand> TypeOfFeed(Value value) {
  const Node& node = *value.node;
  if (node.op == &kPlaceholderOp) WEIR_RETURN_IF_ERROR(node.Blame(node.fault));
  const DType dtype = node.inferred ? value.dtype() : DTypeForReaders(value);
  if (kAllDTypes.contains(dtype)) return Operand{dtype, value.shape()};
  return node.Blame(
      InvalidArgument("it cannot be fed, as it ",
                      dtype == kVariant ? "is a list" : "has no output of a known dtype"));
}

bool Fed::Replaces(const Node& node) const {
  return Has({&node}) && node.outputs.size() <= 1 && !HasEffect(node);
}

void Fed::AddNeeded(std::span<const Node* const> controls, std::span<const Value> values,
                    std::vector<const Node*>& needed) const {
  for (const Node* control : controls) {
    if (!Replaces(*control)) needed.push_back(control);
  }
  for (const Value& value : values) {
    if (!Has(value)) needed.push_back(value.node);
  }
}

bool HasEffect(const Node& node) {
  return node.op != nullptr && (node.op->traits.stateful || node.op->traits.writes != 0);
}

}  // namespace weir
