#include "weir/ops/geometry/axes.h"
#include "weir/ops/matmul.h"
#include "weir/ops/rewrites/match.h"
#include "weir/ops/rewrites/positions.h"
#include "weir/ops/rewrites/recognise/rules.h"

namespace weir {
namespace {

// Whether `sizes` are those of `shape` along the axes from `first` on.
bool AreAxes(std::span<const NewSize> sizes, const Shape& shape, int first) {
  int axis = first;
  for (const auto [number, is_axis] : sizes) {
    if (number != (is_axis ? axis : shape[axis])) return false;
    // A -1 can stand only for the one size that is not known.
    if (number == kAny && WithoutAxis(shape, axis).num_elements() <= 0) return false;
    ++axis;
  }
  return true;
}

// Whether `value` is the product of the sizes of `x` along the axes [first, end).
bool IsProductOfAxes(Value value, Value x, int first, int end, const Uses& uses) {
  const Node& node = *value.node;
  const bool multiplies = node.Is("Prod") && IntegersOf(node.inputs[1]) == std::vector<int64_t>{0};
  const std::optional<std::vector<NewSize>> sizes =
      SizesIn(multiplies ? node.inputs[0] : value, x, uses.sizes());
  return sizes && std::ssize(*sizes) == end - first && AreAxes(*sizes, x.shape(), first);
}

// Whether a Reshape to a matrix merges all the axes but the last, whose size is `depth`.
bool MergesRows(const Node& reshape, int64_t depth, const Uses& uses) {
  const Value x = reshape.inputs[0], sizes = reshape.inputs[1];
  const int rank = x.shape().rank();
  if (rank < 3 || depth <= 0 || x.shape()[rank - 1] != depth) return false;
  if (sizes.constant()) return x.shape().known() || IntegersOf(sizes) == std::vector{kAny, depth};
  const Node& pack = *sizes.node;
  return pack.Is("Pack") && pack.inputs.size() == 2 &&
         IsProductOfAxes(pack.inputs[0], x, 0, rank - 1, uses) &&
         IsProductOfAxes(pack.inputs[1], x, rank - 1, rank, uses);
}

}  // namespace

Edit RecogniseTensordot(const Node& node, const Uses& uses) {
  const Node* product = node.Is("Reshape") ? uses.Sole(node.inputs[0], "MatMul") : nullptr;
  if (product == nullptr) return {};
  const Node& flat = *product->inputs[0].node;
  const Shape& weights = product->inputs[1].shape();
  const auto& options = product->params.as<MatMulOptions>();
  if (!flat.Is("Reshape") || options.transpose_a || !weights.known()) return {};
  if (!MergesRows(flat, weights[options.transpose_b ? 1 : 0], uses)) return {};

  const Value x = flat.inputs[0];
  const int rank = x.shape().rank();
  const std::optional<std::vector<NewSize>> sizes = SizesIn(node.inputs[1], x, uses.sizes());
  if (!sizes || std::ssize(*sizes) != rank) return {};
  const auto [columns, is_axis] = sizes->back();
  if (is_axis || columns <= 0 || columns != weights[options.transpose_b ? 0 : 1]) return {};
  if (!AreAxes(std::span(*sizes).first(rank - 1), x.shape(), 0)) return {};
  return {BatchMatMul(x.output(), product->input(1), options)};
}

}  // namespace weir
