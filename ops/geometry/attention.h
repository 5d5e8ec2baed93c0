// The params of attention, and where its matrices lie.

#ifndef WEIR_OPS_GEOMETRY_ATTENTION_H_
#define WEIR_OPS_GEOMETRY_ATTENTION_H_

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "weir/core/problem.h"

namespace weir {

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
//
// _AttentionGrad has the same params, with no picks, and only steps that MasksOnly. It takes the
// result's gradient after v, and gives those of q, k and v.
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

  // Whether the steps only add and select before the softmax, and only zero NaN after it.
  bool MasksOnly() const;

  float scale = 1;
  std::array<Factor, 3> factors;
  std::vector<ScoreStep> steps;
  Axes output_axes;        // The result is transposed too, but its last axis stays.
  bool broadcasts = true;  // Whether the batches of a product may differ.
};

// Element i of the result is element axes[i] of `values`.
template <typename List>
List Permuted(const List& values, const AttentionParams::Axes& axes) {
  List permuted;
  for (const int64_t axis : axes) permuted.push_back(values[static_cast<int>(axis)]);
  return permuted;
}

// For a problem of either op. Strides are by the axes that the products see, and are zero where a
// size is 1.
struct AttentionGeometry {
  struct Matrices {
    std::vector<int64_t> strides;
    int64_t start = 0;
  };

  explicit AttentionGeometry(const Problem& problem);

  Shape sizes;  // Of the result: the batch, the queries and the columns of a value.
  int64_t queries;
  int64_t columns;
  int64_t depth;
  int64_t keys;
  int64_t width;  // Of the first product. It is `keys`, or else 1 until a step broadcasts it.
  std::array<Matrices, 3> factors;
  Matrices result;
  int first_mask;  // The input of the first step that has one.
};

struct GroupedAttentionParams {
  enum Position : uint8_t { kQueries, kKeys, kValues, kBegins, kEnds, kBias };
  int sinks_input() const { return kBias + has_bias; }

  float scale = 1;
  float softcap = 0;  // If it is above zero, a score becomes tanh(score / softcap) * softcap.
  bool heads_first = false;  // Whether the queries are [batch, heads, queries, depth] instead.
  bool zeroes_nan = false;   // Whether a softmax that is NaN, as that of no key is, gives zeros.
  bool has_bias = false;
  bool has_sinks = false;
};

struct GroupedAttentionGeometry {
  explicit GroupedAttentionGeometry(const Problem& problem);

  int64_t batch;
  int64_t queries;
  int64_t heads;
  int64_t groups;
  int64_t capacity;   // The positions that the keys and the values have.
  int64_t positions;  // Those that the bias has too.
  int64_t depth;
  int64_t width;
  // By batch, head and query. They are zero where an operand broadcasts.
  using Strides = std::array<int64_t, 3>;
  Strides query_strides, begin_strides, end_strides, bias_strides{};
};

}  // namespace weir

#endif  // WEIR_OPS_GEOMETRY_ATTENTION_H_
