// What attention and its gradient share. They take a band of one head's queries at a time, so that
// the scores never leave the cache, and they read and write the heads where they lie.

#ifndef WEIR_OPS_CPU_NN_ATTENTION_BANDS_H_
#define WEIR_OPS_CPU_NN_ATTENTION_BANDS_H_

#include <array>
#include <vector>

#include "weir/core/kernel.h"
#include "weir/core/os/thread_pool.h"
#include "weir/ops/cpu/simd/attention_loops.h"
#include "weir/ops/cpu/simd/elementwise_loops.h"
#include "weir/ops/cpu/simd/reduce_loops.h"
#include "weir/ops/cpu/simd/tile_loops.h"
#include "weir/ops/geometry/attention.h"
#include "weir/ops/geometry/axes.h"

namespace weir::cpu {

// The matrices of a tensor, by the axes that the products see. A stride is zero where it
// broadcasts.
class HeadMatrices {
 public:
  HeadMatrices() = default;
  explicit HeadMatrices(AttentionGeometry::Matrices where)
      : strides_(std::move(where.strides)), start_(where.start) {}

  int64_t stride(int axis) const { return strides_[axis]; }
  int64_t row_stride() const { return strides_.end()[-2]; }
  int64_t column_stride() const { return strides_.back(); }

  // Matrix `index` of a batch whose sizes are the first of `sizes`, from row `first` on.
  template <typename T>
  Strided<T> At(T* data, const Shape& sizes, int64_t index, int64_t first = 0) const {
    for (int axis = sizes.rank() - 3; axis >= 0; index /= sizes[axis--]) {
      data += index % sizes[axis] * strides_[axis];
    }
    return {data + start_ + first * row_stride(), row_stride(), column_stride()};
  }

 private:
  std::vector<int64_t> strides_;
  int64_t start_ = 0;
};

class BandedAttention : public Kernel {
 protected:
  enum Position : uint8_t { kQueries, kKeys, kValues };

  static constexpr int64_t kMostRows = 64;

  // Some queries of one head.
  struct Band {
    int64_t head;
    int64_t first;
    int64_t rows;
    float* scores;
    int64_t keys = 0;    // Those of each row. The masks hide any later ones.
    int64_t stride = 0;  // Of the rows, which have room for whole vectors.

    Strided<float> matrix() const { return {scores, stride}; }
  };

  // The offsets of a band's rows, which lie `stride` apart.
  class Rows {
   public:
    Rows(int64_t count, int64_t stride) : count_(count) {
      for (int64_t i = 0; i < count; ++i) offsets_[i] = static_cast<int32_t>(i * stride);
    }
    std::span<const int32_t> offsets() const { return std::span(offsets_).first(count_); }

   private:
    std::array<int32_t, kMostRows> offsets_;
    int64_t count_;
  };

  BandedAttention(const Problem& problem, int64_t band_rows);

  // Whether 32 bits can index a band.
  Status CheckSizes() const;

  int64_t heads() const { return AxesOf(sizes_, 0, sizes_.rank() - 2).num_elements(); }
  std::span<const int32_t> InOrder(int64_t count) const {
    return std::span(in_order_).first(count);
  }

  Strided<const float> Factor(const KernelArgs& args, Position input, int64_t head,
                              int64_t first = 0) const {
    return factors_[input].At(args.input<float>(input), sizes_, head, first);
  }

  // Packs a matrix at `scratch`, times `factor`.
  Panels Pack(Strided<const float> matrix, int64_t rows, int64_t columns, float* scratch,
              float factor = 1) const;

  // The weights of the values for band `number` of a head. `keys` are that head's, packed and
  // scaled. With `factors`, each row of weights is yet to be multiplied by its own.
  Band Weigh(const KernelArgs& args, int64_t head, int64_t number, Panels keys, float* scores,
             float* factors = nullptr) const;

  // Zeroes what the selections would replace.
  void ZeroReplaced(const KernelArgs& args, const Band& band) const;

  const TileLoops loops_ = FindTileLoops();
  const AttentionLoops row_loops_ = FindAttentionLoops(kFloat32);
  float scale_;
  Shape sizes_;  // Of the result, before it is transposed.
  std::array<HeadMatrices, 3> factors_;
  HeadMatrices result_;

  // The products are [queries, depth] by [depth, keys], and that by [keys, columns].
  int64_t queries_;
  int64_t depth_;
  int64_t keys_;
  int64_t columns_;
  int64_t bands_;  // For each head.

 private:
  struct Step {
    ScoreStep::Kind kind;
    int input = 0;
    HeadMatrices operand;
    BinaryLoop loop = nullptr;  // For kAdd and kMultiply.
    std::vector<float> fills;   // For kSelect, a row of them.
  };

  void PlanSteps(const Problem& problem, const AttentionGeometry& geometry);

  template <typename T>
  Strided<const T> OperandOf(const Step& step, const KernelArgs& args, const Band& band) const {
    return step.operand.At(args.input<T>(step.input), sizes_, band.head, band.first);
  }

  int64_t KeysSeen(const KernelArgs& args, const Band& band) const;
  bool Score(const KernelArgs& args, const Band& band, Panels keys, float* factors) const;
  void Soften(const Band& band, float* factors) const;
  void Select(Strided<const bool> kept, const float* fills, const Band& band) const;

  const RowLoop softmax_ = FindSoftmaxLoop(kFloat32);
  const SelectLoop select_ = FindSelectLoop(kFloat32);
  const BinaryLoop times_number_ = FindBinaryLoop("Mul", kFloat32, Repeated::kSecond);
  std::vector<Step> steps_;
  bool softmax_is_wide_ = true;  // Or else it is over one score, which a later step broadcasts.
  bool skips_ = false;           // Whether keys that the masks hide can be left out.
  std::vector<int32_t> in_order_;
  std::vector<int32_t> query_columns_;
  std::vector<float> zeros_;
};

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_NN_ATTENTION_BANDS_H_
