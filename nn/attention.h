#ifndef WEIR_NN_ATTENTION_H_
#define WEIR_NN_ATTENTION_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "weir/nn/layers.h"

namespace weir {
namespace [[gnu::visibility("default")]] nn {

struct AttentionOptions {
  bool causal = false;  // Whether position i attends only to positions up to i.
  double dropout = 0;   // Of the attention weights.
  // For grouped-query attention: the heads that keys and values have, each of which serves some
  // neighbouring heads of queries. By default there are as many.
  std::optional<int64_t> key_value_heads;
  std::optional<double>
      rotary_base;   // If set, queries and keys get a RotaryEmbedding by their times.
  bool bias = true;  // Of the four dense layers.
};

// Turns each pair of a head's elements, i and i + size / 2, by the angle position / base^(2i /
// size). `heads` is [batch, time, heads, size], and `positions` has integers for [time] or [batch,
// time].
Output RotaryEmbedding(const Output& heads, const Output& positions, double base = 10'000);

// Multi-head scaled dot-product attention, with the dense layers "query", "key", "value" and
// "output". Each has `size` units, which the heads divide among them.
class Attention : public Layer {
 public:
  Attention(std::string_view name, int64_t size, int64_t heads,
            const AttentionOptions& options = {});

  // Self-attention, from [batch, time, features] to [batch, time, size].
  Output operator()(const Output& x) { return (*this)(x, x); }

  // `mask` is true where a query may attend to a position of the memory, and broadcasts to
  // [batch, heads, query time, memory time].
  Output operator()(const Output& query, const Output& memory,
                    const std::optional<Output>& mask = std::nullopt);

 private:
  Output HeadsOf(const Output& x, bool turned) const;

  int64_t size_;
  int64_t heads_;
  AttentionOptions options_;
  Dense query_, key_, value_, output_;
  Dropout dropout_;
};

}  // namespace nn
}  // namespace weir

#endif  // WEIR_NN_ATTENTION_H_
