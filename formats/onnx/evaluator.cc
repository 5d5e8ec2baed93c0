#include "weir/formats/onnx/evaluator.h"

#include <algorithm>
#include <limits>

#include "weir/graph/numbers.h"
#include "weir/session/folder.h"

namespace weir::onnx {
namespace {

constexpr int64_t kMostElements = 512;  // Enough for two of every axis of any tensor.
constexpr int kDeepest = 256;           // Bounds the recursion.

// The codes fit an int32, as shapes are often cast. A real number among them only seems unknown.
constexpr int64_t kUnknownCode = std::numeric_limits<int32_t>::min();
constexpr int64_t kFirstSizeCode = kUnknownCode + 1;
constexpr int64_t kEndOfCodes = kUnknownCode / 2;

bool IsCode(int64_t number) { return kUnknownCode <= number && number < kEndOfCodes; }

bool IsSmall(Value value) {
  const int64_t count = value.shape().num_elements();
  return count != kAny && count <= kMostElements;
}

// Whether the elements of this input reach the output as they are, if at all.
bool OnlyMoves(const Node& node, int input) {
  if (node.Is("Pack")) return true;
  if (node.Is("ConcatV2")) return input + 1 < std::ssize(node.inputs);
  if (node.Is("Cast")) return kIndices.contains(node.outputs[0].dtype);
  return input == 0 && (node.op->traits.view || node.Is("GatherV2") || node.Is("StridedSlice") ||
                        node.Is("Slice") || node.Is("SplitV"));
}

ConstantPtr ConstantOf(const std::vector<int64_t>& numbers, DType dtype, const Shape& shape) {
  const Result<Tensor> tensor = ConvertNumbers(Tensor::Of(numbers, shape), dtype);
  return tensor.ok() ? Constant::Of(*tensor) : nullptr;
}

}  // namespace

ConstantPtr Evaluator::Whole(const Output& output) {
  if (!output.ok()) return nullptr;
  const Fact fact = Find(GraphAccess::ValueOf(output), 0);
  return fact.partial ? nullptr : fact.value;
}

std::optional<std::vector<Integer>> Evaluator::Elements(const Output& output) {
  if (!kIndices.contains(output.dtype())) return std::nullopt;
  const Fact fact = Find(GraphAccess::ValueOf(output), 0);
  if (fact.value == nullptr) return std::nullopt;
  std::vector<Integer> elements;
  for (const int64_t number : ToIntegers(*fact.value->held())) {
    Integer& element = elements.emplace_back();
    if (!fact.partial || !IsCode(number)) {
      element.value = number;
    } else if (const size_t index = number - kFirstSizeCode; index < sizes_.size()) {
      std::tie(element.tensor, element.axis) = sizes_[index];
    }
  }
  return elements;
}

Evaluator::Fact Evaluator::Find(Value value, int depth) {
  if (!IsSmall(value)) return {};
  if (value.constant() != nullptr) {
    if (value.constant()->held() == nullptr) return {};
    assumed_.insert(value.node);
    return {value.constant()};
  }
  if (const auto found = facts_.find(value); found != facts_.end()) return found->second;
  Fact fact = depth < kDeepest ? Derive(value, depth + 1) : Fact{};
  if (fact.value == nullptr && kIndices.contains(value.dtype())) {
    const std::vector<int64_t> codes(value.shape().num_elements(), kUnknownCode);
    fact = {ConstantOf(codes, value.dtype(), value.shape()), /*partial=*/true};
  }
  fact.partial = fact.partial && fact.value != nullptr &&
                 std::ranges::any_of(ToIntegers(*fact.value->held()), IsCode);
  const auto is_news = [](int64_t number) { return number != kUnknownCode; };
  if (fact.partial ? std::ranges::any_of(ToIntegers(*fact.value->held()), is_news)
                   : fact.value != nullptr && value.shape().num_elements() != 0) {
    assumed_.insert(value.node);
  }
  return facts_[value] = fact;
}

Evaluator::Fact Evaluator::Derive(Value value, int depth) {
  const Node& node = *value.node;
  if (node.op == nullptr || node.inputs.empty() || node.op->traits.stateful ||
      node.op->traits.dynamic ||
      !std::ranges::all_of(node.outputs, &Shape::known, &Operand::shape)) {
    return {};
  }
  if (node.Is("Shape")) return SizesOf(node.inputs[0], value.dtype());

  std::vector<Operand> inputs;
  bool partial = false, refused = false;
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    Operand& input = inputs.emplace_back(node.inputs[i].operand());
    if (node.op->traits.shape_only && input.shape.known()) continue;
    const Fact fact = Find(node.inputs[i], depth);
    if (fact.value == nullptr) return {};
    input.constant = fact.value;
    partial |= fact.partial;
    refused |= fact.partial && !OnlyMoves(node, i);
    refused |= node.op->traits.widens_halves && kHalves.contains(input.dtype);
  }
  if (node.op == &kIdentityOp) return {inputs[0].constant, partial};
  if (refused) return {};
  if (node.op->lower != nullptr) {
    if (const std::vector<Output> lowered = node.op->lower(node); !lowered.empty()) {
      const Output& output = lowered[value.index];
      return output.ok() ? Find(GraphAccess::ValueOf(output), depth) : Fact{};
    }
  }
  // The shape rule now sees values that it did not, and a kernel relies on its checks. An error is
  // left for the run to report.
  const Result<std::vector<Operand>> outputs = Infer(*node.op, node.params, inputs);
  if (!outputs.ok()) return {};
  const auto values = Evaluate(cpu_, *node.op, node.params, std::move(inputs), *outputs);
  if (!values.ok() || (*values)[value.index]->held() == nullptr) return {};
  return {(*values)[value.index], partial};
}

Evaluator::Fact Evaluator::SizesOf(Value tensor, DType dtype) {
  std::vector<int64_t> numbers(tensor.shape().begin(), tensor.shape().end());
  for (int axis = 0; axis < std::ssize(numbers); ++axis) {
    if (numbers[axis] != kAny) continue;
    numbers[axis] = kFirstSizeCode + std::ssize(sizes_);
    sizes_.emplace_back(tensor, axis);
  }
  return {ConstantOf(numbers, dtype, {std::ssize(numbers)}), /*partial=*/true};
}

}  // namespace weir::onnx
