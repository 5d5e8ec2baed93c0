#include <algorithm>
#include <cmath>
#include <optional>

#include "weir/ops/fused/quantized.h"
#include "weir/ops/rewrites/algebra.h"
#include "weir/ops/rewrites/match.h"
#include "weir/ops/rewrites/quantized/rules.h"

namespace weir {
namespace {

// If `value` is op(other, number), gives the number and steps back to the other.
std::optional<double> Peel(Value& value, std::string_view op) {
  if (!value.node->Is(op)) return std::nullopt;
  const std::optional<double> number = NumberIn(*value.node, 1);
  if (number) value = value.node->inputs[0];
  return number;
}

// A number among bytes of this dtype, among unsigned ones.
std::optional<int> AsUnsigned(double number, DType dtype) {
  const double shifted = number + (dtype == kInt8 ? 128 : 0);
  if (shifted != std::clamp(std::floor(shifted), 0.0, 255.0)) return std::nullopt;
  return static_cast<int>(shifted);
}

// Quantising never changes the order of two numbers, so a clamp may as well come after it.
void TakeClamps(Value& x, Quantization& how) {
  while (true) {
    const auto byte_for = [was = how](double bound) {
      const float rounded = std::nearbyint(static_cast<float>(bound) / was.scale);
      return static_cast<int>(std::clamp<float>(rounded + static_cast<float>(was.zero),
                                                static_cast<float>(was.low),
                                                static_cast<float>(was.high)));
    };
    if (x.node->Is("Relu") || x.node->Is("Relu6")) {
      how.low = byte_for(0);
      if (x.node->Is("Relu6")) how.high = byte_for(6);
      x = x.node->inputs[0];
    } else if (const std::optional<double> low = Peel(x, "Maximum")) {
      how.low = byte_for(*low);
    } else if (const std::optional<double> high = Peel(x, "Minimum")) {
      how.high = byte_for(*high);
    } else {
      return;
    }
  }
}

}  // namespace

Edit RecogniseQuantize(const Node& node, const Uses& /*uses*/) {
  if (!node.Is("Cast") || node.inputs[0].dtype() != kFloat32) return {};
  const DType dtype = node.outputs[0].dtype;
  if (!kByteIntegers.contains(dtype)) return {};
  Value x = node.inputs[0];
  const std::optional<int> high = AsUnsigned(Peel(x, "Minimum").value_or(INFINITY), dtype);
  const std::optional<int> low = AsUnsigned(Peel(x, "Maximum").value_or(INFINITY), dtype);
  const std::optional<int> zero = AsUnsigned(Peel(x, "AddV2").value_or(0), dtype);
  if (!high || !low || !zero || *low > *high || !x.node->Is("Round")) return {};
  x = x.node->inputs[0];
  Quantization how = {static_cast<float>(Peel(x, "RealDiv").value_or(1)), *zero, *low, *high};
  if (how.scale <= 0) return {};
  TakeClamps(x, how);
  const Output bytes = Quantize(x.output(), how);
  return {dtype == kInt8 ? FlipSign(bytes) : bytes};
}

Edit RecogniseDequantize(const Node& node, const Uses& /*uses*/) {
  if (!node.Is("Mul") || node.outputs[0].dtype != kFloat32) return {};
  Value x{&node};
  const double scale = Peel(x, "Mul").value_or(0), shift = Peel(x, "Sub").value_or(0);
  if (scale <= 0 || !x.node->Is("Cast")) return {};
  const Output bytes = x.node->input(0);
  const std::optional<int> zero = AsUnsigned(shift, bytes.dtype());
  if (!kByteIntegers.contains(bytes.dtype()) || !zero) return {};
  return {Dequantize(bytes.dtype() == kInt8 ? FlipSign(bytes) : bytes,
                     {static_cast<float>(scale), *zero})};
}

}  // namespace weir
