// Reductions, scans and products.

#include <algorithm>
#include <numeric>
#include <ranges>

#include "absl/strings/ascii.h"
#include "weir/formats/onnx/write/writer.h"
#include "weir/graph/builder.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/logic.h"
#include "weir/ops/matmul.h"
#include "weir/ops/reduce.h"

namespace weir::onnx::write {
namespace {

Written WriteReduction(Writer& writer, const Node& node) {
  if (!kFloats.contains(node.inputs[0].dtype()) && SizeOf(node.inputs[0].dtype()) < 4) return {};
  const bool keeps = AttrOf<bool>(node, "keep_dims");
  std::optional<Ints> axes = KnownInts(node.inputs[1]);
  const Order before = axes ? writer.OrderOf(node.inputs[0]) : Order();
  Order after = before;
  if (axes && !before.empty()) {
    for (int64_t& axis : *axes) axis = AxisIn(before, axis);
    const auto is_reduced = [&](int64_t axis) {
      return !keeps && std::ranges::count(*axes, AxisIn(before, axis)) != 0;
    };
    std::erase_if(after, is_reduced);
    for (int64_t& axis : after)
      axis -= std::ranges::count_if(std::views::iota(int64_t{0}, axis), is_reduced);
  }
  const Names inputs = {writer.Of(node.input(0), before),
                        axes ? writer.Int64s(*axes) : writer.Int64s(node.input(1))};
  return {{writer.Add("Reduce" + node.op_name, inputs,
                      {{"keepdims", keeps}, {"noop_with_empty_axes", 1}}),
           after}};
}

std::vector<Output> CountBools(const Node& node) {
  const Output counted = node.Is("All") ? LogicalNot(node.input(0)) : node.input(0);
  const Output count = Sum(Cast(counted, kInt64), node.input(1), {AttrOf<bool>(node, "keep_dims")});
  return {node.Is("All") ? Equal(count, 0) : Greater(count, 0)};
}

Written WriteArgExtreme(Writer& writer, const Node& node) {
  const std::optional<Ints> axis = KnownInts(node.inputs[1]);
  if (!axis) return {};
  const Output x = node.inputs[0].dtype() == kBool ? Cast(node.input(0), kInt32) : node.input(0);
  return {AsIndices(
      writer, writer.Add(node.op_name, {writer.Of(x)}, {{"axis", axis->front()}, {"keepdims", 0}}),
      node.outputs[0].dtype)};
}

Written WriteTopK(Writer& writer, const Node& node) {
  const Names results =
      writer.AddMany("TopK", {writer.Of(node.input(0)), writer.Int64s(node.input(1))}, {}, 2);
  return {results[0], AsIndices(writer, results[1], node.outputs[1].dtype)};
}

Written WriteCumsum(Writer& writer, const Node& node) {
  return {writer.Add("CumSum", {writer.Of(node.input(0)), writer.Of(node.input(1))},
                     {{"exclusive", AttrOf<bool>(node, "exclusive")},
                      {"reverse", AttrOf<bool>(node, "reverse")}})};
}

Written WriteSoftmax(Writer& writer, const Node& node) {
  const Order order = writer.OrderOf(node.inputs[0]);
  return {
      {writer.Add(node.op_name, {writer.Of(node.input(0), order)}, {{"axis", AxisIn(order, -1)}}),
       order}};
}

Written WriteProduct(Writer& writer, const Node& node) {
  const auto& options = node.params.as<MatMulOptions>();
  Names factors;
  for (const bool transposed : {options.transpose_a, options.transpose_b}) {
    const Value factor = node.inputs[factors.size()];
    const int rank = node.Is("MatMul") ? 2 : factor.shape().rank();
    if (transposed && rank == kAny) return {};
    Order order(transposed ? rank : 0);
    std::iota(order.begin(), order.end(), 0);
    if (transposed) std::swap(order[rank - 1], order[rank - 2]);
    factors.push_back(writer.Of(factor.output(), order));
  }
  return {writer.Add("MatMul", factors)};
}

// ONNX has only the small letters.
Written WriteEinsum(Writer& writer, const Node& node) {
  const auto equation = AttrOf<std::string>(node, "equation");
  if (std::ranges::any_of(equation, absl::ascii_isupper)) return {};
  Names inputs;
  for (const Value& input : node.inputs) inputs.push_back(writer.Of(input.output()));
  return {writer.Add("Einsum", inputs, {{"equation", equation}})};
}

// ONNX's reductions take no integers of 8 or 16 bits.
std::vector<Output> ReduceWidened(const Node& node) {
  return {Cast(AddNodeLike(node, {Cast(node.input(0), kInt32), node.input(1)}, node.attrs),
               node.outputs[0].dtype)};
}

constexpr WriteRow kReductionWriteRows[] = {
    {"All", nullptr, CountBools},
    {"Any", nullptr, CountBools},
    {"ArgMax", WriteArgExtreme},
    {"ArgMin", WriteArgExtreme},
    {"BatchMatMul", WriteProduct},
    {"BatchMatMulV2", WriteProduct},
    {"Cumsum", WriteCumsum},
    {"Einsum", WriteEinsum},
    {"LogSoftmax", WriteSoftmax},
    {"MatMul", WriteProduct},
    {"Max", WriteReduction, ReduceWidened},
    {"Mean", WriteReduction, ReduceWidened},
    {"Min", WriteReduction, ReduceWidened},
    {"Prod", WriteReduction, ReduceWidened},
    {"Softmax", WriteSoftmax},
    {"Sum", WriteReduction, ReduceWidened},
    {"TopKV2", WriteTopK},
};

}  // namespace

std::span<const WriteRow> ReductionRows() { return kReductionWriteRows; }

}  // namespace weir::onnx::write
