#include "weir/nn/attention.h"

#include <cmath>

#include "weir/core/errors.h"
#include "weir/nn/shapes.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/fused/transformer.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/logic.h"
#include "weir/ops/math.h"
#include "weir/ops/matmul.h"
#include "weir/ops/positional.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reduce.h"
#include "weir/ops/repeat.h"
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
      options_(options),
      query_("query", size, {options.bias}),
      key_("key", heads > 0 ? size / heads * options.key_value_heads.value_or(heads) : 0,
           {options.bias}),
      value_("value", heads > 0 ? size / heads * options.key_value_heads.value_or(heads) : 0,
             {options.bias}),
      output_("output", size, {options.bias}),
      dropout_("dropout", options.dropout) {}

Output Attention::operator()(const Output& query, const Output& memory,
                             const std::optional<Output>& mask) {
  if (!memory.ok()) return Output(memory.status());
  return Scoped(query, [&] {
    if (heads_ < 1 || size_ % heads_ != 0) {
      return Fail(absl::StrCat(size_, " units do not divide into ", heads_, " heads"));
    }
    if (const int64_t groups = options_.key_value_heads.value_or(heads_);
        groups < 1 || heads_ % groups != 0) {
      return Fail(absl::StrCat(heads_, " heads cannot share ", groups, " heads of keys evenly"));
    }
    if (query.shape().rank() != 3 || memory.shape().rank() != 3) {
      return Fail(absl::StrCat("it needs [batch, time, features], not ", query.shape(), " and ",
                               memory.shape()));
    }
    const int64_t head_size = size_ / heads_;
    const double scale = 1 / std::sqrt(head_size);
    const float fill = ScoreOfMasked(query.dtype());
    const Output q = HeadsOf(query_(query), true), k = HeadsOf(key_(memory), true),
                 v = HeadsOf(value_(memory), false);
    std::vector<Output> masks;
    if (mask) masks.push_back(*mask);
    if (options_.causal) {
      const Output times = ExpandDims(Range(0, SizeAlong(query, 1)), 1);
      masks.push_back(LessEqual(Range(0, SizeAlong(memory, 1)), times));
    }
    const int64_t batch = query.shape()[0];
    const bool same_batch =
        query.name() == memory.name() || (batch != kAny && batch == memory.shape()[0]);
    if (same_batch && options_.dropout == 0 && (!mask || mask->shape().has_rank())) {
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

// To [batch, time, heads, size / heads]. Shared heads are repeated.
Output Attention::HeadsOf(const Output& x, bool turned) const {
  if (!x.ok()) return x;
  const int64_t size = size_ / heads_, own = size > 0 ? LastSize(x) / size : heads_;
  Output heads = ReshapeAfter(x, x, 2, {own, size});
  if (turned && options_.rotary_base)
    heads = RotaryEmbedding(heads, Range(0, SizeAlong(x, 1)), *options_.rotary_base);
  if (own == heads_) return heads;
  return ReshapeAfter(Tile(heads, {1, 1, 1, heads_ / own}), x, 2, {heads_, size});
}

Output RotaryEmbedding(const Output& heads, const Output& positions, double base) {
  if (!heads.ok() || !positions.ok()) return heads.ok() ? positions : heads;
  const int64_t size = LastSize(heads);
  const int rank = positions.shape().rank();
  if (heads.shape().rank() != 4 || size < 0 || size % 2 != 0 || rank < 1 || rank > 2 ||
      !(base > 0)) {
    return Output(
        InvalidArgument("RotaryEmbedding needs [batch, time, heads, an even size], positions for "
                        "[time] or [batch, time], and a base above 0, not ",
                        heads.shape(), ", ", positions.shape(), " and ", base));
  }
  std::vector<double> rates(size);
  for (int64_t i = 0; i < size; ++i)
    rates[i] = std::pow(base, -2 * static_cast<double>(i % (size / 2)) / static_cast<double>(size));
  const Output times = Cast(rank == 1 ? ExpandDims(positions, 0) : positions, kFloat64);
  const Output angles = ExpandDims(ExpandDims(times, 2), 3) * Tensor::Of(rates, {size});
  return Rotary(heads, Cast(Cos(angles), heads.dtype()), Cast(Sin(angles), heads.dtype()),
                /*interleaved=*/false);
}

}  // namespace weir::nn
