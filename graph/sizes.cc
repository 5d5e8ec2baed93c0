#include "weir/graph/sizes.h"

#include <algorithm>
#include <limits>
#include <tuple>

#include "absl/strings/str_join.h"
#include "weir/graph/evaluate.h"
#include "weir/graph/hints.h"
#include "weir/graph/numbers.h"
#include "weir/graph/order.h"

namespace weir {
namespace {

constexpr int64_t kMostElements = 512;  // Enough for two of every axis of any tensor.
constexpr int kDeepest = 256;           // Bounds the recursion.

// The codes fit an int32, as shapes are often cast. A real number among them only seems unknown.
constexpr int64_t kUnknownCode = std::numeric_limits<int32_t>::min();
constexpr int64_t kFirstSizeCode = kUnknownCode + 1;
constexpr int64_t kEndOfCodes = kUnknownCode / 2;

bool IsCode(int64_t number) { return kUnknownCode <= number && number < kEndOfCodes; }

bool HasFewElements(Value value) {
  const int64_t count = value.shape().num_elements();
  return count != kAny && count <= kMostElements;
}

// Whether the elements of this input reach the output as they are, if at all.
bool OnlyMoves(const Node& node, int input) {
  if (node.op == &kIdentityOp || node.op->traits.view) return input == 0;
  if (!kIndices.contains(node.outputs[0].dtype)) return false;
  if (node.Is("SelectV2")) return input != 0;
  if (node.Is("TensorScatterUpdate")) return input != 1;
  return node.op->moved_inputs.contains(input, static_cast<int>(node.inputs.size()));
}

// What an op of two inputs makes of them, if that is sure. A bool is 0 or 1.
std::optional<Size> Combined(const Node& node, const Size& a, const Size& b) {
  const auto is_above = [](const Size& x, const Size& y) {
    return IsAtLeast(x, y) && x.number > y.number;
  };
  if (node.Is("AddV2")) return a + b;
  if (node.Is("Sub")) return a - b;
  if (node.Is("Mul") || node.Is("BroadcastArgs")) {
    if (a == Size{1} || b == Size{1}) return a == Size{1} ? b : a;
    if (node.Is("BroadcastArgs") && a == b) return a;
  }
  if ((node.Is("Maximum") || node.Is("Minimum")) && (IsAtLeast(a, b) || IsAtLeast(b, a)))
    return IsAtLeast(a, b) == node.Is("Maximum") ? a : b;
  if (node.Is("Equal") && (a == b || is_above(a, b) || is_above(b, a))) return Size{a == b};
  if (node.Is("Less") && (IsAtLeast(a, b) || is_above(b, a))) return Size{is_above(b, a)};
  return std::nullopt;
}

std::string NameOf(Axis axis) {
  const auto names =
      AttrReader(axis.tensor.node->attrs).Optional<std::vector<std::string>>(kSizeNamesHint, {});
  return axis.tensor.index == 0 && axis.axis < std::ssize(names) ? names[axis.axis] : "";
}

ConstantPtr ConstantOf(const std::vector<int64_t>& numbers, DType dtype, const Shape& shape) {
  const Result<Tensor> tensor = ConvertNumbers(Tensor::Of(numbers, shape), dtype);
  return tensor.ok() ? Constant::Of(*tensor) : nullptr;
}

}  // namespace

std::optional<Size> operator+(Size a, const Size& b) {
  constexpr size_t kMostTerms = 8;
  a.open.insert(a.open.end(), b.open.begin(), b.open.end());
  if (a.open.size() > kMostTerms || __builtin_add_overflow(a.number, b.number, &a.number))
    return std::nullopt;
  std::ranges::sort(a.open, {}, [](const Axis& term) {
    return std::tuple(term.tensor.node->id, term.tensor.index, term.axis);
  });
  return a;
}

std::optional<Size> operator-(Size a, const Size& b) {
  for (const Axis& term : b.open) {
    const auto found = std::ranges::find(a.open, term);
    if (found == a.open.end()) return std::nullopt;
    a.open.erase(found);
  }
  return __builtin_sub_overflow(a.number, b.number, &a.number) ? std::nullopt : std::optional(a);
}

bool IsAtLeast(const Size& a, const Size& b) {
  const std::optional<Size> excess = a - b;
  return excess && excess->number >= 0;
}

bool Size::IsGivenInPart() const {
  return std::ranges::any_of(open,
                             [](const Axis& term) { return term.tensor.node->Is(kGivenSizeOp); });
}

std::optional<Size> Sizes::ValueOf(Value scalar) {
  const auto elements = Elements(scalar.output());
  return elements && elements->size() == 1 ? elements->front().size : std::nullopt;
}

Size Sizes::Of(Axis axis) {
  if (const int64_t known = axis.tensor.shape()[axis.axis]; known != kAny) return {known};
  const OpDef* op = axis.tensor.node->op;
  if (axis.tensor.index != 0 && (op == nullptr || !op->traits.outputs_alike)) return {0, {axis}};
  Trace(*axis.tensor.node);
  const auto found = followed_.find(std::pair(axis.tensor.node, axis.axis));
  return found != followed_.end() ? found->second : Size{0, {axis}};
}

// Each node comes after all that it reads, so a rule finds its answers ready and nothing recurses.
void Sizes::Trace(const Node& root) {
  if (!traced_.insert(&root).second) return;
  const Node* const roots[] = {&root};
  const Order order = PostOrder(roots, [&](const Node& node, std::vector<const Node*>& needed) {
    traced_.insert(&node);
    for (const Value& input : node.inputs) {
      if (!traced_.contains(input.node)) needed.push_back(input.node);
    }
  });
  for (const Node* node : order.nodes) {
    const Shape& shape = Value{node}.shape();
    for (int axis = 0; node->op != nullptr && axis < shape.rank(); ++axis) {
      std::optional<Size> size = shape[axis] == kAny ? Follow(*node, axis) : std::nullopt;
      if (size) followed_[{node, axis}] = *std::move(size);
    }
  }
}

std::optional<Size> Sizes::Follow(const Node& node, int axis) {
  if (node.op->size_of != nullptr) return node.op->size_of(*this, node, axis);
  if (node.op->traits.elementwise)
    return Broadcast(node.inputs, axis - node.outputs[0].shape.rank());
  return node.op->infer == InferLikeInput ? SizeOfFirstInput(*this, node, axis) : std::nullopt;
}

std::optional<Size> Sizes::Broadcast(std::span<const Value> operands, int from_end) {
  Size result = {1};
  for (const Value& operand : operands) {
    if (!operand.shape().has_rank()) return std::nullopt;
    const int axis = operand.shape().rank() + from_end;
    const Size size = axis < 0 ? Size{1} : Of({operand, axis});
    if (result == Size{1}) result = size;
    if (size != result && size != Size{1}) return std::nullopt;
  }
  return result;
}

std::string Sizes::Describe(Value tensor) {
  if (!tensor.shape().has_rank()) return tensor.shape().ToString();
  std::vector<std::string> sizes;
  for (int axis = 0; axis < tensor.shape().rank(); ++axis) {
    const bool declared = tensor.shape()[axis] == kAny && !NameOf({tensor, axis}).empty();
    const Size size = declared ? Size{0, {{tensor, axis}}} : Of({tensor, axis});
    std::vector<std::string> terms(size.open.size());
    std::ranges::transform(size.open, terms.begin(), [](Axis term) { return NameOf(term); });
    if (size.number != 0 || terms.empty()) terms.push_back(absl::StrCat(size.number));
    sizes.push_back(std::ranges::count(terms, "") != 0 ? "?" : absl::StrJoin(terms, " + "));
  }
  return absl::StrCat("[", absl::StrJoin(sizes, ","), "]");
}

ConstantPtr Sizes::Whole(const Output& output) {
  if (!output.ok()) return nullptr;
  const Fact fact = Find(GraphAccess::ValueOf(output), 0);
  return fact.partial ? nullptr : fact.value;
}

std::optional<std::vector<Integer>> Sizes::Elements(const Output& output) {
  if (!kIndices.contains(output.dtype())) return std::nullopt;
  const Fact fact = Find(GraphAccess::ValueOf(output), 0);
  if (fact.value == nullptr) return std::nullopt;
  return Decoded(fact);
}

std::vector<Integer> Sizes::Decoded(const Fact& fact) const {
  std::vector<Integer> elements;
  for (const int64_t number : ToIntegers(*fact.value->held())) {
    Integer& element = elements.emplace_back();
    if (!fact.partial || !IsCode(number)) {
      element = {.value = number, .size = Size{number}};
    } else if (const size_t index = number - kFirstSizeCode; index < coded_.size()) {
      element = {.size_of = coded_[index].axis, .size = coded_[index].size};
    }
  }
  return elements;
}

Sizes::Fact Sizes::Find(Value value, int depth) {
  if (!HasFewElements(value)) return {};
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

Sizes::Fact Sizes::Derive(Value value, int depth) {
  const Node& node = *value.node;
  if (node.op == nullptr || node.inputs.empty() || node.op->traits.stateful ||
      node.op->traits.dynamic ||
      !std::ranges::all_of(node.outputs, &Shape::known, &Operand::shape)) {
    return {};
  }
  if (node.Is("Shape")) return SizesOf(node.inputs[0], value.dtype());
  if (node.Is(kGivenSizeOp))
    return {ConstantOf({CodeFor({.size = {0, {{value}}}})}, value.dtype(), {}), /*partial=*/true};

  std::vector<Operand> inputs;
  std::vector<Fact> facts;
  bool partial = false, refused = false;
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    Operand& input = inputs.emplace_back(node.inputs[i].operand());
    if (node.op->traits.shape_only && input.shape.known()) continue;
    const Fact& fact = facts.emplace_back(Find(node.inputs[i], depth));
    if (fact.value == nullptr) return {};
    input.constant = fact.value;
    partial |= fact.partial;
    refused |= fact.partial && !OnlyMoves(node, i);
  }
  if (node.op == &kIdentityOp) return {inputs[0].constant, partial};
  if (refused) return reckons_ ? Reckon(node, facts) : Fact{};
  if (cpu_ == nullptr) return {};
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

Sizes::Fact Sizes::SizesOf(Value tensor, DType dtype) {
  std::vector<int64_t> numbers(tensor.shape().begin(), tensor.shape().end());
  for (int axis = 0; axis < std::ssize(numbers); ++axis) {
    if (numbers[axis] != kAny) continue;
    const Axis own = {tensor, axis};
    numbers[axis] = CodeFor({own, reckons_ ? Of(own) : Size{0, {own}}});
  }
  return {ConstantOf(numbers, dtype, {std::ssize(numbers)}), /*partial=*/true};
}

int64_t Sizes::CodeFor(const Coded& coded) {
  if (coded.size.open.empty()) return coded.size.number;
  coded_.push_back(coded);
  return kFirstSizeCode + std::ssize(coded_) - 1;
}

Sizes::Fact Sizes::Reckon(const Node& node, std::span<const Fact> inputs) {
  const Operand& result = node.outputs[0];
  const auto is_index = [](Value input) { return kIndices.contains(input.dtype()); };
  if (inputs.size() != 2 || result.shape.rank() > 1 ||
      !std::ranges::all_of(node.inputs, is_index)) {
    return {};
  }
  const std::vector<Integer> a = Decoded(inputs[0]), b = Decoded(inputs[1]);
  std::vector<int64_t> numbers(result.shape.num_elements(), kUnknownCode);
  for (size_t back = 1; back <= numbers.size(); ++back) {
    // A shorter shape begins with ones, and a single operand is repeated.
    const auto element = [&](const std::vector<Integer>& list) {
      if (back <= list.size()) return list[list.size() - back].size;
      return list.empty() || node.Is("BroadcastArgs") ? Size{1} : list[0].size;
    };
    const std::optional<Size> x = element(a), y = element(b);
    if (const std::optional<Size> size = x && y ? Combined(node, *x, *y) : std::nullopt)
      numbers[numbers.size() - back] = CodeFor({.size = *size});
  }
  if (result.dtype != kBool)
    return {ConstantOf(numbers, result.dtype, result.shape), /*partial=*/true};
  if (std::ranges::any_of(numbers, IsCode)) return {};
  Tensor bools = Tensor::Uninitialized(kBool, result.shape);
  if (!bools.ok()) return {};
  std::ranges::copy(numbers, static_cast<bool*>(bools.mutable_data()));
  return {Constant::Of(std::move(bools))};
}

std::optional<Size> SizeOfFirstInput(Sizes& sizes, const Node& node, int axis) {
  if (node.inputs[0].shape().rank() != node.outputs[0].shape.rank()) return std::nullopt;
  return sizes.Of({node.inputs[0], axis});
}

std::optional<Size> SizeAsListed(Sizes& sizes, const Node& node, int axis) {
  const auto listed = sizes.Elements(node.input(node.op->shape_inputs.first));
  if (!listed || axis >= std::ssize(*listed)) return std::nullopt;
  const auto& [value, source, size] = (*listed)[axis];
  if (source.tensor.node != nullptr) return sizes.Of(source);
  return size && size->number >= 0 ? size : std::nullopt;
}

}  // namespace weir
