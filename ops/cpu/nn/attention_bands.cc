#include "weir/ops/cpu/nn/attention_bands.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

#include "weir/core/errors.h"
#include "weir/ops/geometry/loop_nest.h"

namespace weir::cpu {
namespace {

// A score that a mask takes below kHiddenScore has no weight beside one above kSeenScore.
constexpr float kHiddenScore = -1e30F, kSeenScore = -1e20F;

// Keys are left out in whole runs of this many.
constexpr int64_t kSkippedRun = 16;

void ZeroNan(float* x, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) x[i] = std::isnan(x[i]) ? 0 : x[i];
}

// Whether the mask lets any of these rows see any of these keys.
template <typename T>
bool ShowsAny(Strided<const T> mask, int64_t rows, Stretch keys) {
  using Flag = std::conditional_t<std::same_as<T, bool>, uint8_t, int>;
  for (int64_t i = mask.row_stride == 0 ? 0 : rows - 1; i >= 0; --i) {
    const T* row = mask.From(i, 0).data;
    Flag any = 0;
#pragma omp simd reduction(| : any)
    for (int64_t j = keys.begin; j < keys.end; ++j) {
      if constexpr (std::same_as<T, bool>) {
        any |= reinterpret_cast<const uint8_t*>(row)[j];
      } else {
        any |= !(row[j] <= kHiddenScore);
      }
    }
    if (any != 0) return true;
  }
  return false;
}

// The last row suggests an end, as under a causal mask it sees most, and the others confirm it.
template <typename T>
int64_t EndOfShown(Strided<const T> mask, int64_t rows, int64_t keys) {
  int64_t end = keys;
  const auto run_before = [](int64_t place) {
    return Stretch{(place - 1) / kSkippedRun * kSkippedRun, place};
  };
  while (end > kSkippedRun && !ShowsAny(mask.From(rows - 1, 0), 1, run_before(end)))
    end = run_before(end).begin;
  return end < keys && ShowsAny(mask, rows, {end, keys}) ? keys : end;
}

void Combine(Strided<const float> operand, BinaryLoop loop, Strided<float> scores, int64_t rows,
             int64_t keys) {
  const bool dense =
      scores.row_stride == keys && operand.row_stride == keys * operand.column_stride;
  const int64_t together = dense ? rows : 1;
  for (int64_t i = 0; i < rows; i += together)
    loop(scores.From(i, 0).data, operand.From(i, 0).data, scores.From(i, 0).data, together * keys);
}

bool EachRowSees(Strided<float> scores, int64_t rows, int64_t keys) {
  return std::ranges::all_of(std::views::iota(int64_t{0}, rows), [&](int64_t i) {
    return std::ranges::any_of(std::span(scores.From(i, 0).data, keys) | std::views::reverse,
                               [](float score) { return score > kSeenScore; });
  });
}

}  // namespace

BandedAttention::BandedAttention(const Problem& problem, int64_t band_rows)
    : scale_(problem.params<AttentionParams>().scale) {
  const AttentionGeometry geometry(problem);
  sizes_ = geometry.sizes;
  result_ = HeadMatrices(geometry.result);
  for (int i = 0; i < 3; ++i) factors_[i] = HeadMatrices(geometry.factors[i]);
  queries_ = geometry.queries;
  columns_ = geometry.columns;
  depth_ = geometry.depth;
  keys_ = geometry.keys;
  bands_ = Ceiling(queries_, band_rows);
  if (!CheckSizes().ok()) return;
  PlanSteps(problem, geometry);
  in_order_ = OffsetsOf({{std::max(keys_, columns_), 1}});
  query_columns_ = OffsetsOf({{depth_, factors_[kQueries].column_stride()}});
}

Status BandedAttention::CheckSizes() const {
  const int64_t longest =
      std::max({factors_[kQueries].row_stride(), depth_ * factors_[kQueries].column_stride(),
                result_.row_stride(), depth_, keys_, columns_});
  if (longest <= std::numeric_limits<int32_t>::max() / (2 * kMostRows)) return {};
  return Unimplemented("attention over ", longest, " elements is too long");
}

// A step may broadcast scores of one column to all the keys.
void BandedAttention::PlanSteps(const Problem& problem, const AttentionGeometry& geometry) {
  const auto& params = problem.params<AttentionParams>();
  bool wide = geometry.width == keys_;
  int input = geometry.first_mask;
  skips_ = params.MasksOnly() && keys_ >= 4 * kSkippedRun;
  for (const ScoreStep& given : params.steps) {
    Step& step = steps_.emplace_back(given.kind);
    if (given.kind == ScoreStep::kSoftmax) softmax_is_wide_ = wide;
    if (!given.reads_input()) continue;
    step.input = input++;
    step.operand = HeadMatrices({StridesOf(problem.input(step.input).shape, sizes_.rank())});
    const bool dense = step.operand.column_stride() == 1;
    wide |= dense;
    if (given.kind == ScoreStep::kSelect) {
      step.fills.assign(keys_, given.fill);
      zeros_.resize(keys_);
      skips_ &= given.fill <= kHiddenScore;
    } else {
      step.loop = FindBinaryLoop(given.kind == ScoreStep::kAdd ? "AddV2" : "Mul", kFloat32,
                                 dense ? Repeated::kNeither : Repeated::kSecond);
    }
  }
}

Panels BandedAttention::Pack(Strided<const float> matrix, int64_t rows, int64_t columns,
                             float* scratch, float factor) const {
  const Panels panels = loops_.PanelsAt(scratch, rows, columns);
  if (rows > 0) loops_.pack(matrix, rows, panels);
  if (factor != 1) times_number_(scratch, &factor, scratch, loops_.PackedSize(rows, columns));
  return panels;
}

BandedAttention::Band BandedAttention::Weigh(const KernelArgs& args, int64_t head, int64_t number,
                                             Panels keys, float* scores, float* factors) const {
  const int64_t first = queries_ * number / bands_;
  Band band = {head, first, queries_ * (number + 1) / bands_ - first, scores};
  if (factors != nullptr) std::fill_n(factors, band.rows, 1.0F);
  const auto score = [&](int64_t count) {
    band.keys = count;
    band.stride = RoundedUp(count, loops_.panel_width / 2);
    return Score(args, band, keys, factors);
  };
  // A query that sees nothing weighs the hidden keys too.
  if (keys_ > 0 && !score(KeysSeen(args, band))) score(keys_);
  return band;
}

int64_t BandedAttention::KeysSeen(const KernelArgs& args, const Band& band) const {
  int64_t end = keys_;
  for (const Step& step : steps_) {
    if (!skips_ || step.input == 0 || step.operand.column_stride() != 1) continue;
    end = step.kind == ScoreStep::kSelect
              ? EndOfShown(OperandOf<bool>(step, args, band), band.rows, end)
              : EndOfShown(OperandOf<float>(step, args, band), band.rows, end);
  }
  return end;
}

// False if the band needs all the keys after all.
bool BandedAttention::Score(const KernelArgs& args, const Band& band, Panels keys,
                            float* factors) const {
  std::span<const Step> steps = steps_;
  TileEpilogue epilogue;  // The product can add the first term itself.
  if (steps[0].kind == ScoreStep::kAdd && steps[0].operand.column_stride() == 1 &&
      band.keys == band.stride) {
    epilogue.term = OperandOf<float>(steps[0], args, band);
    steps = steps.subspan(1);
  }
  const Strided<const float> queries = Factor(args, kQueries, band.head, band.first);
  keys.columns = band.stride;
  loops_.multiply({queries.data, Rows(band.rows, queries.row_stride).offsets(), query_columns_,
                   queries.column_stride == 1},
                  keys, epilogue, band.matrix());

  for (const Step& step : steps) {
    if (step.kind == ScoreStep::kSoftmax) {
      if (band.keys < keys_ && !EachRowSees(band.matrix(), band.rows, band.keys)) return false;
      Soften(band, &step == &steps.back() ? factors : nullptr);
    } else if (step.kind == ScoreStep::kZeroNan) {
      ZeroNan(band.scores, band.rows * band.stride);
    } else if (step.kind == ScoreStep::kSelect) {
      Select(OperandOf<bool>(step, args, band), step.fills.data(), band);
    } else if (step.kind == ScoreStep::kAdd && step.operand.column_stride() == 1) {
      loops_.add(OperandOf<float>(step, args, band), band.rows, band.keys, band.matrix());
    } else {
      Combine(OperandOf<float>(step, args, band), step.loop, band.matrix(), band.rows, band.keys);
    }
  }
  return true;
}

void BandedAttention::Soften(const Band& band, float* factors) const {
  if (!softmax_is_wide_) return softmax_(band.scores, band.scores, band.rows * band.stride, 1);
  std::array<float, kMostRows> own;
  row_loops_.exponentiate(band.matrix(), band.rows, band.keys,
                          factors != nullptr ? factors : own.data());
  if (factors == nullptr) row_loops_.scale_rows(band.matrix(), band.rows, band.stride, own.data());
}

void BandedAttention::Select(Strided<const bool> kept, const float* fills, const Band& band) const {
  for (int64_t i = 0; i < band.rows; ++i, kept.data += kept.row_stride) {
    float* row = band.scores + i * band.stride;
    if (kept.column_stride == 1) {
      select_(kept.data, row, fills, row, band.keys);
    } else if (!*kept.data) {
      std::copy_n(fills, band.keys, row);
    }
  }
}

void BandedAttention::ZeroReplaced(const KernelArgs& args, const Band& band) const {
  for (const Step& step : steps_) {
    if (step.kind == ScoreStep::kSelect)
      Select(OperandOf<bool>(step, args, band), zeros_.data(), band);
  }
}

}  // namespace weir::cpu
