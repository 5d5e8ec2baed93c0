#include <algorithm>

#include "weir/graph/builder.h"
#include "weir/ops/fused/quantized.h"
#include "weir/ops/reduce.h"
#include "weir/ops/reshape.h"
#include "weir/ops/rewrites/match.h"
#include "weir/ops/rewrites/quantized/bytes.h"
#include "weir/ops/rewrites/quantized/rules.h"

namespace weir {
namespace {

Edit Requantized(const Node& quantize) {
  const auto& how = quantize.params.as<Quantization>();
  const Node& before = *quantize.inputs[0].node;
  if (before.Is("ConcatV2")) {
    std::vector<Input> inputs = InputsOf(before);
    for (size_t i = 0; i + 1 < inputs.size(); ++i) {
      if (!BytesBehind(before.inputs[i])) return {};
      inputs[i] = Quantize(before.input(static_cast<int>(i)), how);
    }
    return {AddNodeLike(before, inputs, before.attrs)};
  }
  if (before.Is("_Dequantize")) return {};
  const std::optional<Bytes> bytes = BytesBehind(quantize.inputs[0]);
  return bytes ? Edit{Quantize(Dequantize(bytes->values, bytes->how), how)} : Edit();
}

Edit Averaged(const Node& mean) {
  std::vector<int64_t> axes = IntegersOf(mean.inputs[1]).value_or(std::vector<int64_t>());
  for (int64_t& axis : axes) axis = (axis + 4) % 4;
  std::ranges::sort(axes);
  if (mean.inputs[0].shape().rank() != 4 || axes != std::vector<int64_t>{1, 2}) return {};
  const std::optional<Bytes> bytes = BytesBehind(mean.inputs[0]);
  if (!bytes) return {};
  const Output means = MeanOfBytes(bytes->values, bytes->how);
  return {mean.params.as<ReduceOptions>().keep_dims ? means : Squeeze(means, axes)};
}

}  // namespace

Edit StayInBytes(const Node& node, const Uses& /*uses*/) {
  if (node.Is("_Quantize")) return Requantized(node);
  if (node.Is("Mean")) return Averaged(node);
  if (!node.Is("AddV2") && !node.Is("Mul")) return {};
  const std::optional<Bytes> a = BytesBehind(node.inputs[0]);
  const std::optional<Bytes> b = a ? BytesBehind(node.inputs[1]) : std::nullopt;
  if (!b) return {};
  return {(node.Is("Mul") ? MultiplyBytes : AddBytes)(a->values, b->values, {a->how, b->how})};
}

}  // namespace weir
