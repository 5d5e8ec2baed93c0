// The fused pieces of a transformer, in float32. Only rewrites make them, and only for the CPU.

#ifndef WEIR_OPS_TRANSFORMER_H_
#define WEIR_OPS_TRANSFORMER_H_

#include <array>
#include <cstdint>
#include <vector>

#include "weir/graph/output.h"

namespace weir {

// x times the normal distribution function of x, as _Gelu, or with that function approximated as
// (1 + tanh(sqrt(2 / pi) * (x + kGeluCubic * x^3))) / 2, as _GeluTanh.
Output Gelu(const Input& x, bool approximate);
inline constexpr double kGeluCubic = 0.044715;

struct LayerNormParams {
  float epsilon = 0;
  bool centred = true;  // Without it, the mean is not taken off. That is known as RMS norm.
};

// _LayerNorm, along the last axis. After x the inputs may have a scale, and then an offset, with an
// element for each position along that axis.
Output LayerNorm(const std::vector<Input>& inputs, const LayerNormParams& params);

// _Attention is Softmax(q k * scale + mask) v, where the products are BatchMatMul's and the mask is
// optional. It reads q, k and v, which have one rank, as if they had first been transposed.
struct AttentionParams {
  using Axes = std::vector<int64_t>;

  float scale = 1;
  std::array<Axes, 3> input_axes;
  Axes output_axes;  // The result is transposed too, but its last axis stays.
};

Output Attention(const std::vector<Input>& inputs, const AttentionParams& params);

// Element i of the result is element axes[i] of `values`.
template <typename List>
List Permuted(const List& values, const AttentionParams::Axes& axes) {
  List permuted;
  for (const int64_t axis : axes) permuted.push_back(values[static_cast<int>(axis)]);
  return permuted;
}

}  // namespace weir

#endif  // WEIR_OPS_TRANSFORMER_H_
