#include "weir/ops/rewrites/match.h"

#include "weir/ops/geometry/epilogue.h"

namespace weir {

bool IsOneByOne(const Node& node) {
  if (!node.Is("Conv2D") || node.inputs[1].constant() == nullptr) return false;
  const Shape& filter = node.inputs[1].shape();
  return filter[0] == 1 && filter[1] == 1;
}

const Node* LayerBehind(Value value, const Uses& uses) {
  const Node* node = value.node;
  const auto step_back = [&] {
    if (uses.Count(node->inputs[0]) == 1) node = node->inputs[0].node;
  };
  if (ActivationOf(node->op_name) != Activation::kNone) step_back();
  if ((node->Is("BiasAdd") || node->Is("AddV2")) && node->inputs[1].constant()) step_back();
  return IsConv(*node) && node->inputs[1].constant() ? node : nullptr;
}

bool JoinsChannels(const Node& node) {
  if (!node.Is("ConcatV2") || node.outputs[0].dtype != kFloat32) return false;
  const std::optional<std::vector<int64_t>> axis = IntegersOf(node.inputs.back());
  return node.outputs[0].shape.rank() == 4 && axis && (axis->front() == 3 || axis->front() == -1);
}

std::span<const Node* const> FromLastLinear(std::span<const Node* const> group) {
  size_t first = group.size() - 1;
  while (first > 0 && !IsLinear(*group[first])) --first;
  return group.subspan(first);
}

std::optional<std::vector<int64_t>> IntegersOf(Value value) {
  const Tensor* held = value.constant() ? value.constant()->held() : nullptr;
  if (held == nullptr) return std::nullopt;
  return ToIntegers(*held);
}

std::optional<std::vector<double>> RealsOf(Value value) {
  if (!value.constant() || (value.dtype() != kFloat32 && value.dtype() != kFloat64)) {
    return std::nullopt;
  }
  const Result<std::shared_ptr<const Tensor>> loaded = value.constant()->Load();
  if (!loaded.ok()) return std::nullopt;  // Bind will load it again, and report that.
  const Tensor& tensor = **loaded;
  const auto widen = [&](const auto* first) {
    return std::vector<double>(first, first + tensor.num_elements());
  };
  return tensor.dtype() == kFloat32 ? widen(static_cast<const float*>(tensor.data()))
                                    : widen(static_cast<const double*>(tensor.data()));
}

std::optional<std::vector<int64_t>> PermutationOf(const Node& node) {
  if (!node.Is("Transpose")) return std::nullopt;
  std::optional<std::vector<int64_t>> axes = IntegersOf(node.inputs[1]);
  if (!axes) return std::nullopt;
  for (int64_t& axis : *axes) axis += axis < 0 ? std::ssize(*axes) : 0;
  return axes;
}

std::vector<Input> InputsOf(const Node& node) {
  std::vector<Input> inputs;
  inputs.reserve(node.inputs.size());
  for (const Value& input : node.inputs) inputs.emplace_back(input.output());
  return inputs;
}

bool UndoesWidening(const Node& node) {
  if (!node.Is("Cast") || !kHalves.contains(node.outputs[0].dtype)) return false;
  const Node& wide = *node.inputs[0].node;
  return wide.Is("Cast") && node.inputs[0].dtype() == kFloat32 &&
         wide.inputs[0].dtype() == node.outputs[0].dtype;
}

}  // namespace weir
