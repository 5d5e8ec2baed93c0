#include "weir/nn/attention.h"

#include <cmath>

#include "weir/core/errors.h"
#include "weir/nn/shapes.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/logic.h"
#include "weir/ops/matmul.h"
#include "weir/ops/positional.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reduce.h"
#include "weir/ops/reshape.h"

namespace weir::nn {
namespace {

// It is finite, so that a query that may attend to nothing gets the mean and not NaN.
Output Masked(const Output& scores, const Output& allowed) {
  return Select(allowed, scores, scores.dtype() == kFloat16 ? -6e4 : -1e30);
}

}  // namespace

Attention::Attention(std::string_view name, int64_t size, int64_t heads,
                     const AttentionOptions& options)
    : Layer(name),
      size_(size),
      heads_(heads),
      causal_(options.causal),
      query_("query", size),
      key_("key", size),
      value_("value", size),
      output_("output", size),
      dropout_("dropout", options.dropout) {}

Output Attention::operator()(const Output& query, const Output& memory,
                             const std::optional<Output>& mask) {
  if (!memory.ok()) return Output(memory.status());
  return Scoped(query, [&] {
    if (heads_ < 1 || size_ % heads_ != 0) {
      return Fail(absl::StrCat(size_, " units do not divide into ", heads_, " heads"));
    }
    if (query.shape().rank() != 3 || memory.shape().rank() != 3) {
      return Fail(absl::StrCat("it needs [batch, time, features], not ", query.shape(), " and ",
                               memory.shape()));
    }
    const int64_t head_size = size_ / heads_;
    const Output queries = SplitHeads(query_(query) * (1 / std::sqrt(head_size)));
    Output scores = BatchMatMul(queries, SplitHeads(key_(memory)), {.transpose_b = true});
    if (mask) scores = Masked(scores, *mask);
    if (causal_) {
      const Output times = ExpandDims(Range(0, SizeAlong(query, 1)), 1);
      scores = Masked(scores, LessEqual(Range(0, SizeAlong(memory, 1)), times));
    }
    const Output heads = BatchMatMul(dropout_(Softmax(scores)), SplitHeads(value_(memory)));
    return output_(ReshapeAfter(Transpose(heads, {0, 2, 1, 3}), query, 2, {size_}));
  });
}

// To [batch, heads, time, size / heads].
Output Attention::SplitHeads(const Output& x) const {
  return Transpose(ReshapeAfter(x, x, 2, {heads_, size_ / heads_}), {0, 2, 1, 3});
}

}  // namespace weir::nn
