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

// What is quantised or dequantised, with the numbers of the bytes' own dtype.
struct Linear {
  // Among unsigned bytes, if it is valid.
  std::optional<Quantization> Unsigned(DType dtype) const {
    const std::optional<int> own = AsUnsigned(zero, dtype), least = AsUnsigned(low, dtype),
                             most = AsUnsigned(high, dtype);
    if (!kByteIntegers.contains(dtype) || scale <= 0 || !own || !least || !most || *least > *most)
      return std::nullopt;
    return Quantization{static_cast<float>(scale), *own, *least, *most};
  }

  Value x;
  double scale = 0;
  double zero = 0;
  double low = 0;
  double high = 0;
};

Linear QuantizingAt(const Node& node) {
  if (node.Is("_QuantizeLinear")) {
    const auto [scale, zero, low, high] = node.params.as<Quantization>();
    return {node.inputs[0], scale, 1.0 * zero, 1.0 * low, 1.0 * high};
  }
  if (!node.Is("Cast") || node.inputs[0].dtype() != kFloat32) return {};
  Linear found = {node.inputs[0]};
  found.high = Peel(found.x, "Minimum").value_or(INFINITY);
  found.low = Peel(found.x, "Maximum").value_or(INFINITY);
  found.zero = Peel(found.x, "AddV2").value_or(0);
  if (!found.x.node->Is("Round")) return {};
  found.x = found.x.node->inputs[0];
  found.scale = Peel(found.x, "RealDiv").value_or(1);
  return found;
}

Linear DequantizingAt(const Node& node) {
  if (node.Is("_DequantizeLinear")) {
    const auto& how = node.params.as<Quantization>();
    return {node.inputs[0], how.scale, 1.0 * how.zero};
  }
  if (!node.Is("Mul") || node.outputs[0].dtype != kFloat32) return {};
  Value x{&node};
  const double scale = Peel(x, "Mul").value_or(0), zero = Peel(x, "Sub").value_or(0);
  return x.node->Is("Cast") ? Linear{x.node->inputs[0], scale, zero} : Linear();
}

}  // namespace

Edit RecogniseQuantize(const Node& node, const Uses& /*uses*/) {
  Linear found = QuantizingAt(node);
  if (found.scale == 0) return {};
  const DType dtype = node.outputs[0].dtype;
  std::optional<Quantization> how = found.Unsigned(dtype);
  if (!how) return {};
  TakeClamps(found.x, *how);
  const Output bytes = Quantize(found.x.output(), *how);
  return {dtype == kInt8 ? FlipSign(bytes) : bytes};
}

Edit RecogniseDequantize(const Node& node, const Uses& /*uses*/) {
  const Linear found = DequantizingAt(node);
  const std::optional<Quantization> how =
      found.scale == 0 ? std::nullopt : found.Unsigned(found.x.dtype());
  if (!how) return {};
  return {
      Dequantize(found.x.dtype() == kInt8 ? FlipSign(found.x.output()) : found.x.output(), *how)};
}

}  // namespace weir
