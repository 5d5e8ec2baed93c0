// Attention, for a band of one head's queries at a time, so that the scores never leave the cache.
// It reads and writes the heads where they lie, which saves the transposes around it.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include "weir/core/errors.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/simd/elementwise_loops.h"
#include "weir/ops/cpu/simd/reduce_loops.h"
#include "weir/ops/cpu/simd/tile_loops.h"
#include "weir/ops/geometry/attention.h"

namespace weir::cpu {
namespace {

constexpr int64_t kBandRows = 24;  // With up to 256 keys, their scores stay in L1.

// The matrices of a tensor, by the axes that the products see. A stride is zero where it
// broadcasts.
class Matrices {
 public:
  Matrices() = default;
  explicit Matrices(AttentionGeometry::Matrices where)
      : strides_(std::move(where.strides)), start_(where.start) {}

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

void ZeroNan(float* x, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) x[i] = std::isnan(x[i]) ? 0 : x[i];
}

class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(const Problem& problem, ThreadPool& pool) : pool_(pool) {
    const AttentionGeometry geometry(problem);
    sizes_ = geometry.sizes;
    output_ = Matrices(geometry.result);
    for (int i = 0; i < 3; ++i) factors_[i] = Matrices(geometry.factors[i]);
    scale_ = problem.params<AttentionParams>().scale;
    queries_ = geometry.queries;
    columns_ = geometry.columns;
    depth_ = geometry.depth;
    keys_ = geometry.keys;
    bands_ = (queries_ + kBandRows - 1) / kBandRows;
    PlanSteps(problem, geometry.width);
  }

  Status Prepare() {
    const int64_t across = factors_[kQueries].row_stride();
    const int64_t along = factors_[kQueries].column_stride();
    const int64_t longest = std::max({across, depth_ * along, depth_, keys_});
    if (longest > std::numeric_limits<int32_t>::max() / (2 * kBandRows)) {
      return Unimplemented("attention over ", longest, " elements is too long");
    }
    query_rows_ = OffsetsOf({{kBandRows, across}});
    query_columns_ = OffsetsOf({{depth_, along}});
    score_rows_ = OffsetsOf({{kBandRows, keys_}});
    score_columns_ = OffsetsOf({{keys_, 1}});

    const int64_t padded_keys = loops_.PackedSize(1, keys_);
    const int64_t work = std::min(queries_, kBandRows) * padded_keys * (depth_ + columns_) + 1;
    split_ = WorkSplit(pool_, sizes_.num_elements() / (queries_ * columns_) * bands_,
                       kGrainWork / work + 1);
    scratch_floats_ = (depth_ + kBandRows) * padded_keys + loops_.PackedSize(keys_, columns_);
    needs_.scratch_bytes = split_.parts() * scratch_floats_ * sizeof(float);
    return {};
  }

  Status Run(const KernelArgs& args) const override {
    split_.Run(pool_, [&](int part, int64_t begin, int64_t end) {
      float* scratch = static_cast<float*>(args.scratch) + part * scratch_floats_;
      const int64_t key_floats = loops_.PackedSize(depth_, keys_);
      const Panels keys = loops_.PanelsAt(scratch, depth_, keys_);
      const Panels values = loops_.PanelsAt(keys.data + key_floats, keys_, columns_);
      float* scores = values.data + loops_.PackedSize(keys_, columns_);
      for (int64_t task = begin; task < end; ++task) {
        const int64_t head = task / bands_, band = task % bands_;
        if (task == begin || band == 0) {
          if (depth_ > 0) loops_.pack(Factor(args, kKeys, head), depth_, keys);
          if (scale_ != 1) times_number_(keys.data, &scale_, keys.data, key_floats);
          if (keys_ > 0) loops_.pack(Factor(args, kValues, head), keys_, values);
        }
        const int64_t first = queries_ * band / bands_;
        RunBand(args, {head, first, queries_ * (band + 1) / bands_ - first, scores}, keys, values);
      }
    });
    return {};
  }

 private:
  enum Position : uint8_t { kQueries, kKeys, kValues, kFirstOfSteps };

  struct Step {
    ScoreStep::Kind kind;
    int input = 0;
    Matrices operand;
    BinaryLoop loop = nullptr;  // For kAdd and kMultiply.
    std::vector<float> fills;   // For kSelect, a row of them.
  };

  // Some queries of one head. The rows of their scores follow one another.
  struct Band {
    int64_t head;
    int64_t first;
    int64_t rows;
    float* scores;
  };

  // The scores have `width` columns at first, and a step may broadcast one column to `keys_`.
  void PlanSteps(const Problem& problem, int64_t width) {
    int input = kFirstOfSteps;
    for (const ScoreStep& given : problem.params<AttentionParams>().steps) {
      Step& step = steps_.emplace_back(given.kind);
      if (given.kind == ScoreStep::kSoftmax) softmax_width_ = std::max<int64_t>(width, 1);
      if (!given.reads_input()) continue;
      step.input = input++;
      const Shape& shape = problem.input(step.input).shape;
      if (shape.rank() > 0 && shape.sizes().back() != 1) width = keys_;
      step.operand = Matrices({StridesOf(shape, sizes_.rank())});
      if (given.kind == ScoreStep::kSelect) {
        step.fills.assign(keys_, given.fill);
      } else {
        const bool dense = step.operand.column_stride() == 1;
        step.loop = FindBinaryLoop(given.kind == ScoreStep::kAdd ? "AddV2" : "Mul", kFloat32,
                                   dense ? Repeated::kNeither : Repeated::kSecond);
      }
    }
  }

  Strided<const float> Factor(const KernelArgs& args, Position input, int64_t head,
                              int64_t first = 0) const {
    return factors_[input].At(args.input<float>(input), sizes_, head, first);
  }

  template <typename T>
  Strided<const T> OperandOf(const Step& step, const KernelArgs& args, const Band& band) const {
    return step.operand.At(args.input<T>(step.input), sizes_, band.head, band.first);
  }

  void RunBand(const KernelArgs& args, const Band& band, Panels keys, Panels values) const {
    if (keys_ > 0) Score(args, band, keys);
    loops_.multiply({band.scores, std::span(score_rows_).first(band.rows), score_columns_, true},
                    values, {}, output_.At(args.output<float>(0), sizes_, band.head, band.first));
  }

  void Score(const KernelArgs& args, const Band& band, Panels keys) const {
    std::span<const Step> steps = steps_;
    TileEpilogue epilogue;  // The product can add the first term itself.
    if (steps[0].kind == ScoreStep::kAdd && steps[0].operand.column_stride() == 1) {
      epilogue.term = OperandOf<float>(steps[0], args, band);
      steps = steps.subspan(1);
    }
    const Strided<const float> queries = Factor(args, kQueries, band.head, band.first);
    loops_.multiply({queries.data, std::span(query_rows_).first(band.rows), query_columns_,
                     queries.column_stride == 1},
                    keys, epilogue, {band.scores, keys_});

    const int64_t count = band.rows * keys_;
    for (const Step& step : steps) {
      if (step.kind == ScoreStep::kSoftmax) {
        softmax_(band.scores, band.scores, count / softmax_width_, softmax_width_);
      } else if (step.kind == ScoreStep::kZeroNan) {
        ZeroNan(band.scores, count);
      } else if (step.kind == ScoreStep::kSelect) {
        Select(OperandOf<bool>(step, args, band), step.fills, band);
      } else {
        Combine(OperandOf<float>(step, args, band), step.loop, band);
      }
    }
  }

  void Select(Strided<const bool> kept, std::span<const float> fills, const Band& band) const {
    for (int64_t i = 0; i < band.rows; ++i, kept.data += kept.row_stride) {
      float* row = band.scores + i * keys_;
      if (kept.column_stride == 1) {
        select_(kept.data, row, fills.data(), row, keys_);
      } else if (!*kept.data) {
        std::ranges::copy(fills, row);
      }
    }
  }

  void Combine(Strided<const float> operand, BinaryLoop loop, const Band& band) const {
    const int64_t together = operand.row_stride == keys_ * operand.column_stride ? band.rows : 1;
    for (int64_t i = 0; i < band.rows; i += together) {
      float* rows = band.scores + i * keys_;
      loop(rows, operand.data + i * operand.row_stride, rows, together * keys_);
    }
  }

  ThreadPool& pool_;
  const TileLoops loops_ = FindTileLoops();
  const RowLoop softmax_ = FindSoftmaxLoop(kFloat32);
  const SelectLoop select_ = FindSelectLoop(kFloat32);
  const BinaryLoop times_number_ = FindBinaryLoop("Mul", kFloat32, Repeated::kSecond);
  float scale_;
  Shape sizes_;  // Of the result, before it is transposed.
  std::array<Matrices, 3> factors_;
  Matrices output_;
  std::vector<Step> steps_;

  // The products are [queries, depth] by [depth, keys], and that by [keys, columns].
  int64_t queries_;
  int64_t depth_;
  int64_t keys_;
  int64_t columns_;
  int64_t bands_;  // For each head.
  int64_t softmax_width_ = 1;

  std::vector<int32_t> query_rows_;
  std::vector<int32_t> query_columns_;
  std::vector<int32_t> score_rows_;
  std::vector<int32_t> score_columns_;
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

constexpr CpuKernels kAttentionRows[] = {{"_Attention", OfferAttention, false, {kFloat32, kBool}}};

}  // namespace

std::span<const CpuKernels> AttentionKernels() { return kAttentionRows; }

}  // namespace weir::cpu
