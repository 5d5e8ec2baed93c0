// Attention, for a band of one head's queries at a time, so that the scores never leave the cache.
// It reads and writes the heads where they lie, which saves the transposes around it.

#include <algorithm>
#include <array>
#include <limits>
#include <vector>

#include "weir/core/errors.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/reduce_loops.h"
#include "weir/ops/cpu/tile_loops.h"
#include "weir/ops/transformer.h"

namespace weir::cpu {
namespace {

constexpr int64_t kBandRows = 24;  // With up to 256 keys, their scores stay in L1.

// The matrices of a tensor, by the axes that the products see. A stride is zero where it
// broadcasts.
class Matrices {
 public:
  Matrices() = default;
  explicit Matrices(std::vector<int64_t> strides) : strides_(std::move(strides)) {}

  // Matrix `index` of a batch whose sizes are the first of `sizes`.
  template <typename T>
  Strided<T> At(T* data, const Shape& sizes, int64_t index) const {
    const int rank = sizes.rank();
    for (int axis = rank - 3; axis >= 0; index /= sizes[axis--]) {
      data += index % sizes[axis] * strides_[axis];
    }
    return {data, strides_[rank - 2], strides_[rank - 1]};
  }

 private:
  std::vector<int64_t> strides_;
};

class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(const Problem& problem, ThreadPool& pool)
      : pool_(pool), masked_(problem.num_inputs == 4) {
    const auto& params = problem.params<AttentionParams>();
    const int rank = problem.output(0).shape.rank();
    AttentionParams::Axes back(rank);
    for (int axis = 0; axis < rank; ++axis) back[params.output_axes[axis]] = axis;
    sizes_ = Permuted(problem.output(0).shape, back);
    output_ = Matrices(Permuted(StridesOf(problem.output(0).shape), back));
    for (int i = 0; i < problem.num_inputs; ++i) {
      std::vector<int64_t> strides = StridesOf(problem.input(i).shape, rank);
      inputs_[i] =
          Matrices(i == kMask ? std::move(strides) : Permuted(strides, params.input_axes[i]));
    }
    scale_ = params.scale;
    queries_ = sizes_[rank - 2];
    columns_ = sizes_[rank - 1];
    depth_ = problem.input(kQueries).shape[static_cast<int>(params.input_axes[kQueries][rank - 1])];
    keys_ = problem.input(kValues).shape[static_cast<int>(params.input_axes[kValues][rank - 2])];
    bands_ = (queries_ + kBandRows - 1) / kBandRows;
  }

  Status Prepare() {
    const int64_t longest = std::max(depth_, keys_);
    if (longest > std::numeric_limits<int32_t>::max() / (2 * kBandRows)) {
      return Unimplemented("attention over ", longest, " elements is too long");
    }
    padded_keys_ = loops_.PackedSize(1, keys_);
    query_rows_ = OffsetsOf({{kBandRows, depth_}});
    score_rows_ = OffsetsOf({{kBandRows, padded_keys_}});
    in_order_ = OffsetsOf({{longest, 1}});

    const int64_t work = std::min(queries_, kBandRows) * padded_keys_ * (depth_ + columns_) + 1;
    split_ = WorkSplit(pool_, sizes_.num_elements() / (queries_ * columns_) * bands_,
                       kGrainWork / work + 1);
    scratch_floats_ = (depth_ + kBandRows) * padded_keys_ + loops_.PackedSize(keys_, columns_) +
                      loops_.PackedSize(kBandRows, depth_);
    needs_.scratch_bytes = split_.parts() * scratch_floats_ * sizeof(float);
    return {};
  }

  Status Run(const KernelArgs& args) const override {
    split_.Run(pool_, [&](int part, int64_t begin, int64_t end) {
      float* scratch = static_cast<float*>(args.scratch) + part * scratch_floats_;
      const Panels keys = loops_.PanelsAt(scratch, depth_, keys_);
      const Panels values = loops_.PanelsAt(keys.data + depth_ * padded_keys_, keys_, columns_);
      float* rest = values.data + loops_.PackedSize(keys_, columns_);
      for (int64_t task = begin; task < end; ++task) {
        const int64_t head = task / bands_, band = task % bands_;
        if (task == begin || band == 0) {
          if (depth_ > 0) loops_.pack(Input(args, kKeys, head), depth_, keys);
          if (keys_ > 0) loops_.pack(Input(args, kValues, head), keys_, values);
        }
        const int64_t first = queries_ * band / bands_;
        RunBand(args, head, first, queries_ * (band + 1) / bands_ - first, keys, values, rest);
      }
    });
    return {};
  }

 private:
  enum Position : uint8_t { kQueries, kKeys, kValues, kMask };

  Strided<const float> Input(const KernelArgs& args, Position input, int64_t head,
                             int64_t first_row = 0) const {
    Strided<const float> matrix = inputs_[input].At(args.input<float>(input), sizes_, head);
    matrix.data += first_row * matrix.row_stride;
    return matrix;
  }

  // to = from * factor.
  static void Gather(Strided<const float> from, int64_t rows, int64_t columns, float factor,
                     Strided<float> to) {
    for (int64_t i = 0; i < rows; ++i) {
      const float* x = from.data + i * from.row_stride;
      float* y = to.data + i * to.row_stride;
#pragma omp simd
      for (int64_t j = 0; j < columns; ++j) y[j] = x[j * from.column_stride] * factor;
    }
  }

  void RunBand(const KernelArgs& args, int64_t head, int64_t first, int64_t rows, Panels keys,
               Panels values, float* scratch) const {
    const Strided<float> scores{scratch, padded_keys_};
    float* queries = scratch + kBandRows * padded_keys_;
    Gather(Input(args, kQueries, head, first), rows, depth_, scale_, {queries, depth_});

    TileEpilogue epilogue;
    if (masked_) epilogue.term = Input(args, kMask, head, first);
    if (masked_ && epilogue.term.column_stride != 1) {
      Gather(epilogue.term, rows, keys_, 1, scores);
      epilogue.term = {scores.data, scores.row_stride};
    }
    const std::span in_order(in_order_);
    loops_.multiply({queries, std::span(query_rows_).first(rows), in_order.first(depth_), true},
                    keys, epilogue, scores);

    // Keys that count for nothing make each row a whole number of vectors.
    for (int64_t i = 0; i < rows; ++i) {
      float* row = scores.data + i * padded_keys_;
      std::fill(row + keys_, row + padded_keys_, -std::numeric_limits<float>::infinity());
    }
    softmax_(scores.data, scores.data, rows, padded_keys_);

    Strided<float> result = output_.At(args.output<float>(0), sizes_, head);
    result.data += first * result.row_stride;
    loops_.multiply({scores.data, std::span(score_rows_).first(rows), in_order.first(keys_), true},
                    values, {}, result);
  }

  ThreadPool& pool_;
  const TileLoops loops_ = FindTileLoops();
  const RowLoop softmax_ = FindSoftmaxLoop(kFloat32);
  const bool masked_;
  float scale_;
  Shape sizes_;  // Of the result, before it is transposed.
  std::array<Matrices, 4> inputs_;
  Matrices output_;

  // The products are [queries, depth] by [depth, keys], and that by [keys, columns].
  int64_t queries_;
  int64_t depth_;
  int64_t keys_;
  int64_t columns_;
  int64_t bands_;  // For each head.

  int64_t padded_keys_ = 0;
  std::vector<int32_t> query_rows_;
  std::vector<int32_t> score_rows_;
  std::vector<int32_t> in_order_;
  WorkSplit split_;
  int64_t scratch_floats_ = 0;  // For each thread.
};

void OfferAttention(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  candidates.push_back({"weir:attention", [&]() -> Result<std::unique_ptr<Kernel>> {
                          auto kernel = std::make_unique<AttentionKernel>(problem, pool);
                          WEIR_RETURN_IF_ERROR(kernel->Prepare());
                          return kernel;
                        }});
}

constexpr CpuKernels kRows[] = {{"_Attention", OfferAttention}};

}  // namespace
}  // namespace weir::cpu

namespace weir {

std::span<const CpuKernels> AttentionKernels() { return cpu::kRows; }

}  // namespace weir
