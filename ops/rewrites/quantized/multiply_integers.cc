#include <algorithm>
#include <limits>
#include <numeric>

#include "weir/ops/elementwise.h"
#include "weir/ops/fused/quantized.h"
#include "weir/ops/geometry/axes.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/matmul.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/repeat.h"
#include "weir/ops/reshape.h"
#include "weir/ops/rewrites/match.h"
#include "weir/ops/rewrites/quantized/bytes.h"
#include "weir/ops/rewrites/quantized/rules.h"
#include "weir/ops/rewrites/quantized/weights.h"

namespace weir {
namespace {

bool MultipliesByMatrix(const Node& node) {
  return (node.Is("MatMul") || node.Is("BatchMatMulV2")) && node.inputs[1].shape().rank() == 2 &&
         node.inputs[0].shape().rank() >= 2;
}

// The kernels copy the padding along with the image.
bool HasModestWindow(const Node& convolution) {
  constexpr int64_t kMostCells = 1024;
  return std::ranges::all_of(convolution.params.as<Window>().axes, [](const Sweep& axis) {
    return std::max({axis.pad_before, axis.pad_after, axis.dilation, axis.stride}) <= kMostCells;
  });
}

// With the columns last, and as vectors over those.
std::optional<EncodedParts> ByColumn(const Node& node, const Uses& uses) {
  std::optional<EncodedParts> parts = PartsOf(node.inputs[1], uses);
  if (!parts || !parts->whole_zeros || !kByteIntegers.contains(parts->values.dtype()))
    return std::nullopt;
  if (!IsConv(node) && node.params.as<MatMulOptions>().transpose_b) {
    for (Output* part : {&parts->values, &parts->scales, &parts->zeros})
      *part = Transpose(*part, {1, 0});
  }
  const Shape shape = parts->values.shape(), blocks = parts->scales.shape();
  const int first = shape.rank() - (node.Is("DepthwiseConv2dNative") ? 2 : 1);
  const Shape columns = AxesFrom(shape, first);
  const Result<Shape> stretched = Broadcast(AxesFrom(blocks, first), columns);
  if (AxesOf(blocks, 0, first).num_elements() != 1 || !stretched.ok()) return std::nullopt;
  std::vector<int64_t> sizes(first, 1);
  sizes.insert(sizes.end(), columns.begin(), columns.end());
  for (Output* part : {&parts->scales, &parts->zeros})
    *part = Reshape(BroadcastTo(*part, sizes), {-1});
  if (columns.rank() == 2)
    parts->values = Reshape(parts->values, {shape[0], shape[1], int64_t{1}, int64_t{-1}});
  return parts;
}

Output SumsOf(const Node& node, const Output& x, const Output& zero, const EncodedParts& weights) {
  const IntegerFactors factors = {x, weights.values, zero, Cast(weights.zeros, kInt32)};
  if (IsConv(node)) return IntegerConv(factors, node.params.as<Window>());
  if (!node.params.as<MatMulOptions>().transpose_a) return IntegerMatMul(factors);
  std::vector<int64_t> axes(x.shape().rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes.back(), axes[axes.size() - 2]);
  return IntegerMatMul({Transpose(x, axes), factors.weights, zero, factors.weight_zeros});
}

// Whether no sum can leave int32, which one of floats or of doubles would not.
bool CannotOverflow(const EncodedParts& weights) {
  constexpr int64_t kMostTerms = std::numeric_limits<int32_t>::max() / (255 * 255);
  const Shape shape = weights.values.shape();
  return shape.num_elements() / shape.sizes().back() <= kMostTerms;
}

}  // namespace

Edit MultiplyIntegers(const Node& node, const Uses& uses) {
  if (IsConv(node) ? !HasModestWindow(node) : !MultipliesByMatrix(node)) return {};
  if (!node.inputs[1].constant() || node.inputs[0].constant()) return {};
  const DType dtype = node.outputs[0].dtype;
  if (dtype == kFloat32) {
    const std::optional<Bytes> x = BytesBehind(node.inputs[0]);
    const std::optional<EncodedParts> weights = x ? ByColumn(node, uses) : std::nullopt;
    if (!weights || !CannotOverflow(*weights)) return {};
    const Output zero =
        Const(GraphOf(x->values), Tensor::Scalar(static_cast<uint8_t>(x->how.zero)));
    return {Cast(SumsOf(node, x->values, zero, *weights), kFloat32) *
            (weights->scales * x->how.scale)};
  }
  if (dtype != kInt32 && dtype != kFloat64) return {};
  const std::optional<Centred> x = CentredBehind(node.inputs[0]);
  const std::optional<EncodedParts> weights = x ? ByColumn(node, uses) : std::nullopt;
  if (!weights || weights->scaled || (dtype == kFloat64 && !CannotOverflow(*weights))) return {};
  const Output sums = SumsOf(node, x->values, x->zero, *weights);
  return {dtype == kInt32 ? sums : Cast(sums, dtype)};
}

}  // namespace weir
