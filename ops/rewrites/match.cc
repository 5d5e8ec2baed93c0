#include "weir/ops/rewrites/match.h"

namespace weir {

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

}  // namespace weir
