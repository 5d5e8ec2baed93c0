// The pieces of a transformer that a device may have one kernel for.

#ifndef WEIR_OPS_FUSED_TRANSFORMER_H_
#define WEIR_OPS_FUSED_TRANSFORMER_H_

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "weir/graph/output.h"

namespace weir {

struct LayerNormParams {
  float epsilon = 0;
  bool centred = true;  // Without it, the mean is not taken off. That is known as RMS norm.
};

// WeirLayerNorm, along the last axis. After x the inputs may have a scale, and then an offset, with
// an element for each position along that axis.
Output LayerNorm(const std::vector<Input>& inputs, const LayerNormParams& params);

// One thing that attention does to its scores between its two products.
struct ScoreStep {
  enum Kind : uint8_t {
    // Each of these three reads one more input, which broadcasts with the scores.
    kAdd,
    kMultiply,
    kSelect,  // Puts `fill` wherever its bools are false.
    kSoftmax,
    kZeroNan,
  };

  bool reads_input() const { return kind < kSoftmax; }

  Kind kind;
  float fill = 0;
};

// _Attention is steps(q k * scale) v, where the products are BatchMatMul's and one of the steps is
// a softmax. Its inputs are q, k and v, and then those of the steps.
struct AttentionParams {
  using Axes = std::vector<int64_t>;

  // One position along an axis of an input, which so can hold q, k and v together.
  struct Pick {
    int64_t axis;
    int64_t index;
  };

  // How q, k or v is read from its input: as if transposed, and without the axis of any pick.
  struct Factor {
    Axes axes;
    std::optional<Pick> pick;
  };

  float scale = 1;
  std::array<Factor, 3> factors;
  std::vector<ScoreStep> steps;
  Axes output_axes;        // The result is transposed too, but its last axis stays.
  bool broadcasts = true;  // Whether the batches of a product may differ.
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

#endif  // WEIR_OPS_FUSED_TRANSFORMER_H_
