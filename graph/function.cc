#include "weir/graph/function.h"

#include "weir/core/errors.h"
#include "weir/graph/control_ops.h"
#include "weir/graph/order.h"

namespace weir {

Value AddParameter(Function& function, const Operand& type) {
  const Node& parameter = GraphAccess::State(function.graph)
                              ->Add({.name = absl::StrCat("arg", function.parameters.size()),
                                     .op_name = std::string(kPlaceholderOp.name),
                                     .op = &kPlaceholderOp,
                                     .inferred = true,
                                     .outputs = {{type.dtype, type.shape}}});
  return function.parameters.emplace_back(&parameter);
}

Result<std::vector<const Node*>> NodesOf(const Function& function) {
  WEIR_RETURN_IF_ERROR(function.fault);
  std::vector<const Node*> roots = function.effects;
  for (const Value& result : function.results) roots.push_back(result.node);
  Order order = PostOrder(roots);
  if (!order.cycle.empty()) return order.cycle[0]->Blame(InvalidArgument("it is in a cycle"));
  return std::move(order.nodes);
}

Result<std::vector<Operand>> InferCall(const Function& function,
                                       std::span<const Operand> arguments) {
  WEIR_ASSIGN_OR_RETURN(const std::vector<const Node*> nodes, NodesOf(function));
  std::vector<std::vector<Operand>> outputs(GraphAccess::State(function.graph)->size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    outputs[function.parameters[i].node->id] = {arguments[i]};
  }
  const auto operands_of = [&](std::span<const Value> values) -> Result<std::vector<Operand>> {
    std::vector<Operand> operands;
    operands.reserve(values.size());
    for (const auto& [node, index] : values) {
      if (index >= std::ssize(outputs[node->id])) {
        return node->Blame(InvalidArgument("it has no output ", index));
      }
      operands.push_back(outputs[node->id][index]);
    }
    return operands;
  };
  for (const Node* node : nodes) {
    if (!outputs[node->id].empty()) continue;
    if (node->op == nullptr) return node->Blame(Unimplemented("it is an unsupported op"));
    WEIR_RETURN_IF_ERROR(node->Blame(node->fault));
    WEIR_ASSIGN_OR_RETURN(const std::vector<Operand> inputs, operands_of(node->inputs));
    Result<std::vector<Operand>> inferred = Infer(*node->op, node->params, inputs);
    if (!inferred.ok()) return node->Blame(inferred.status());
    outputs[node->id] = std::move(*inferred);
  }
  return operands_of(function.results);
}

bool PassesThrough(const Function& body, int position) {
  Value value = body.results[position];
  // A longer chain is a cycle.
  for (int steps = GraphAccess::State(body.graph)->size(); steps > 0; --steps) {
    const auto [node, index] = value;
    if (index >= std::ssize(node->inputs)) break;
    const Control* inner = ControlOf(*node);
    const bool forwards = node->op == &kIdentityOp || node->op == &kIdentityNOp ||
                          (inner && inner->is_loop() && PassesThrough(inner->body(), index));
    if (!forwards) break;
    value = node->inputs[index];
  }
  return value == body.parameters[position];
}

Shape EitherShape(const Shape& a, const Shape& b) {
  Shape shape = a.rank() == b.rank() ? a : Shape::UnknownRank();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (a[axis] != b[axis]) shape.set(axis, kAny);
  }
  return shape;
}

}  // namespace weir
