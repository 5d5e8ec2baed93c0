#include "weir/nn/attention.h"

#include <cmath>

#include "weir/core/errors.h"
#include "weir/nn/shapes.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/fused/transformer.h"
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
float ScoreOfMasked(DType dtype) { return dtype == kFloat16 ? -6e4F : -1e30F; }

// One op from q, k and v as [batch, time, heads, size], with the same batch, to the same layout.
Output AttendAtOnce(std::vector<Input> inputs, const std::vector<Output>& masks, float scale,
                    float fill) {
  const AttentionParams::Axes by_head = {0, 2, 1, 3};
  AttentionParams params = {.scale = scale,
                            .factors = {{{by_head}, {{0, 2, 3, 1}}, {by_head}}},
                            .steps = std::vector(masks.size(), ScoreStep{ScoreStep::kSelect, fill}),
                            .output_axes = by_head,
                            .broadcasts = false};
  params.steps.push_back({ScoreStep::kSoftmax});
  inputs.insert(inputs.end(), masks.begin(), masks.end());
  return weir::Attention(inputs, params);
}

}  // namespace

Attention::Attention(std::string_view name, int64_t size, int64_t heads,
                     const AttentionOptions& options)
    : Layer(name),
      size_(size),
      heads_(heads),
      causal_(options.causal),
      drops_(options.dropout != 0),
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
    const double scale = 1 / std::sqrt(head_size);
    const float fill = ScoreOfMasked(query.dtype());
    const Output q = SplitHeads(query_(query)), k = SplitHeads(key_(memory)),
                 v = SplitHeads(value_(memory));
    std::vector<Output> masks;
    if (mask) masks.push_back(*mask);
    if (causal_) {
      const Output times = ExpandDims(Range(0, SizeAlong(query, 1)), 1);
      masks.push_back(LessEqual(Range(0, SizeAlong(memory, 1)), times));
    }
    const int64_t batch = query.shape()[0];
    const bool same_batch =
        query.name() == memory.name() || (batch != kAny && batch == memory.shape()[0]);
    if (same_batch && !drops_ && (!mask || mask->shape().has_rank())) {
      const Output heads = AttendAtOnce({q, k, v}, masks, static_cast<float>(scale), fill);
      return output_(ReshapeAfter(heads, query, 2, {size_}));
    }
    const auto by_head = [](const Output& x) { return Transpose(x, {0, 2, 1, 3}); };
    Output scores = BatchMatMul(by_head(q * scale), by_head(k), {.transpose_b = true});
    for (const Output& allowed : masks) scores = Select(allowed, scores, fill);
    const Output heads = BatchMatMul(dropout_(Softmax(scores)), by_head(v));
    return output_(ReshapeAfter(by_head(heads), query, 2, {size_}));
  });
}

// To [batch, time, heads, size / heads].
Output Attention::SplitHeads(const Output& x) const {
  return ReshapeAfter(x, x, 2, {heads_, size_ / heads_});
}

}  // namespace weir::nn
