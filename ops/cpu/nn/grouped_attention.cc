// Attention over a cache, which it reads in place, and only as far as the queries see. A *row* is
// one query of one head, and those of a group's heads go through the group's keys together.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "weir/core/errors.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/simd/attention_loops.h"
#include "weir/ops/cpu/simd/cast_loops.h"
#include "weir/ops/cpu/simd/elementwise_loops.h"
#include "weir/ops/geometry/attention.h"

namespace weir::cpu {
namespace {

using enum GroupedAttentionParams::Position;

constexpr float kLowestScore = std::numeric_limits<float>::lowest();

// What both kernels know of the operands.
class GroupedKernel : public Kernel {
 protected:
  struct Row {
    const float* query;
    const float* bias;  // Null if there is none.
    Stretch seen;
    float sink;
    float* result;
  };

  GroupedKernel(const Problem& problem, ThreadPool& pool)
      : pool_(pool),
        params_(problem.params<GroupedAttentionParams>()),
        sizes_(problem),
        cache_(problem.input(kKeys).dtype),
        loops_(FindAttentionLoops(cache_)),
        sharing_(sizes_.heads / sizes_.groups),
        rows_(sharing_ * sizes_.queries),
        scale_(params_.softcap > 0 ? params_.scale / params_.softcap : params_.scale) {}

  // Groups are counted through the batch.
  Row RowOf(const KernelArgs& args, int64_t group, int64_t row) const {
    const int64_t batch = group / sizes_.groups, query = row / sharing_;
    const int64_t head = group % sizes_.groups * sharing_ + row % sharing_;
    const auto at = [&](const GroupedAttentionGeometry::Strides& strides) {
      return batch * strides[0] + head * strides[1] + query * strides[2];
    };
    const int64_t end = std::clamp<int64_t>(args.input<int64_t>(kEnds)[at(sizes_.end_strides)], 0,
                                            sizes_.positions);
    return {
        args.input<float>(kQueries) + at(sizes_.query_strides),
        params_.has_bias ? args.input<float>(kBias) + at(sizes_.bias_strides) : nullptr,
        {std::clamp<int64_t>(args.input<int64_t>(kBegins)[at(sizes_.begin_strides)], 0, end), end},
        params_.has_sinks ? args.input<float>(params_.sinks_input())[head] : 0,
        args.output<float>(0) +
            ((batch * sizes_.queries + query) * sizes_.heads + head) * sizes_.width};
  }

  // Fills `rows` from row `first` on, and returns the positions that any of them sees.
  Stretch Describe(const KernelArgs& args, int64_t group, int64_t first,
                   std::span<Row> rows) const {
    Stretch all = {sizes_.positions, 0};
    for (Row& row : rows) {
      row = RowOf(args, group, first++);
      all = {std::min(all.begin, row.seen.begin), std::max(all.end, row.seen.end)};
    }
    return all;
  }

  const void* Cached(const KernelArgs& args, int input, int64_t group, int64_t position) const {
    const int64_t length = input == kKeys ? sizes_.depth : sizes_.width;
    return At(args.inputs[input], (group * sizes_.capacity + position) * length,
              cache_ == kFloat32 ? 4 : 2);
  }

  void CopyScaled(const Row& row, float* to) const {
    times_number_(row.query, &scale_, to, sizes_.depth);
  }

  void Cap(float* scores, int64_t count) const {
    if (params_.softcap <= 0) return;
    tanh_(scores, scores, count, 0);
    times_number_(scores, &params_.softcap, scores, count);
  }

  void Finish(const Row& row, float most, float total, const float* sums) const {
    if (params_.has_sinks) total += std::exp(row.sink - most);
    if (params_.zeroes_nan && !(total > 0)) {
      std::fill_n(row.result, sizes_.width, 0.0F);
      return;
    }
    const float factor = 1 / total;
    times_number_(sums, &factor, row.result, sizes_.width);
  }

  ThreadPool& pool_;
  const GroupedAttentionParams params_;
  const GroupedAttentionGeometry sizes_;
  const DType cache_;
  const AttentionLoops loops_;
  const int64_t sharing_;  // The heads of a group.
  const int64_t rows_;     // Of a group.
  const float scale_;
  const BinaryLoop times_number_ = FindBinaryLoop("Mul", kFloat32, Repeated::kSecond);
  const UnaryLoop tanh_ = FindUnaryLoop("Tanh", kFloat32);
};

// Its time is that of reading the cache. If the groups do not divide among the threads, each
// group's keys do.
class FewQueriesKernel final : public GroupedKernel {
 public:
  static constexpr std::string_view kName = "weir:few_queries";
  static constexpr int64_t kMostRows = 12;

  FewQueriesKernel(const Problem& problem, ThreadPool& pool)
      : GroupedKernel(problem, pool),
        groups_(sizes_.batch * sizes_.groups),
        state_floats_(RoundedUp(rows_ * (sizes_.width + 2), kCacheLine)),
        own_floats_(RoundedUp(rows_ * (sizes_.depth + kBlock), kCacheLine)) {
    const int64_t threads = pool.threads();
    needs_.scratch_bytes = (threads * own_floats_ +
                            std::min(groups_, kEvenEnough * threads) * threads * state_floats_) *
                           sizeof(float);
  }

  Status Run(const KernelArgs& args) const override {
    const int64_t position_bytes = (sizes_.depth + sizes_.width) * (cache_ == kFloat32 ? 4 : 2);
    int64_t bytes = 0;
    for (int64_t group = 0; group < groups_; group += sizes_.groups)
      bytes += RowOf(args, group, rows_ - 1).seen.size() * sizes_.groups * position_bytes;
    const int64_t threads = std::clamp<int64_t>(bytes / kGrainBytes, 1, pool_.threads());
    const int64_t pieces =
        groups_ < kEvenEnough * threads ? threads / std::gcd(groups_, threads) : 1;
    auto* const scratch = static_cast<float*>(args.scratch);
    float* const states = scratch + pool_.threads() * own_floats_;
    WorkSplit(pool_, groups_ * pieces, groups_ * pieces / threads)
        .Run(pool_, [&](int part, int64_t begin, int64_t end) {
          for (int64_t task = begin; task < end; ++task) {
            float* state = states + (pieces > 1 ? task : part) * state_floats_;
            RunPiece(args, task / pieces, task % pieces, pieces, scratch + part * own_floats_,
                     state);
            if (pieces == 1) Merge(args, task, 1, state);
          }
        });
    for (int64_t group = 0; pieces > 1 && group < groups_; ++group)
      Merge(args, group, pieces, states + group * pieces * state_floats_);
    return {};
  }

 private:
  static constexpr int64_t kBlock = 256;     // Of keys.
  static constexpr int64_t kEvenEnough = 8;  // Groups for each thread.

  // A state is each row's sums, then each one's greatest score, and then each one's total weight.
  void RunPiece(const KernelArgs& args, int64_t group, int64_t piece, int64_t pieces, float* own,
                float* state) const {
    std::array<Row, kMostRows> rows;
    const Stretch all = Describe(args, group, 0, std::span(rows).first(rows_));
    const Stretch keys = Cut{all.size(), 1, pieces}[piece] + all.begin;
    const int64_t depth = sizes_.depth, width = sizes_.width;
    float *const scores = own, *const queries = own + rows_ * kBlock,
                 *const most = state + rows_ * width, *const totals = most + rows_;
    std::fill(state, totals + rows_, 0.0F);
    std::fill(most, totals, kLowestScore);
    for (int64_t i = 0; i < rows_; ++i) CopyScaled(rows[i], queries + i * depth);
    const Cut bands = Cut::AtMost(kFewQueries, rows_, 1);
    for (int64_t first = keys.begin; first < keys.end; first += kBlock) {
      const int64_t count = std::min(kBlock, keys.end - first);
      for (int64_t part = 0; part < bands.parts; ++part) {
        const Stretch band = bands[part];
        loops_.score(queries + band.begin * depth, band.size(), Cached(args, kKeys, group, first),
                     count, depth, {scores + band.begin * kBlock, kBlock});
        for (int64_t i = band.begin; i < band.end; ++i) {
          Mask(rows[i], first, std::span(scores + i * kBlock, count));
          loops_.soften_row(scores + i * kBlock, count, most[i], totals[i], state + i * width,
                            width);
        }
        loops_.weigh({scores + band.begin * kBlock, kBlock}, band.size(),
                     Cached(args, kValues, group, first), count, width, state + band.begin * width);
      }
    }
  }

  void Mask(const Row& row, int64_t first, std::span<float> scores) const {
    const int64_t count = std::ssize(scores);
    Cap(scores.data(), count);
    if (row.bias != nullptr) add_(scores.data(), row.bias + first, scores.data(), count);
    const auto place = [&](int64_t position) {
      return scores.begin() + std::clamp<int64_t>(position - first, 0, count);
    };
    std::fill(scores.begin(), place(row.seen.begin), -std::numeric_limits<float>::infinity());
    std::fill(place(row.seen.end), scores.end(), -std::numeric_limits<float>::infinity());
  }

  void Merge(const KernelArgs& args, int64_t group, int64_t pieces, float* states) const {
    const int64_t width = sizes_.width;
    for (int64_t i = 0; i < rows_; ++i) {
      float* const sums = states + i * width;
      float most = states[rows_ * width + i], total = states[rows_ * (width + 1) + i];
      for (const float* other = states + state_floats_; other < states + pieces * state_floats_;
           other += state_floats_) {
        const float own = other[rows_ * width + i], top = std::max(most, own);
        const float kept = std::exp(most - top), added = std::exp(own - top);
#pragma omp simd
        for (int64_t j = 0; j < width; ++j) sums[j] = sums[j] * kept + other[i * width + j] * added;
        total = total * kept + other[rows_ * (width + 1) + i] * added;
        most = top;
      }
      Finish(RowOf(args, group, i), most, total, sums);
    }
  }

  const BinaryLoop add_ = FindBinaryLoop("AddV2", kFloat32, Repeated::kNeither);
  const int64_t groups_;
  const int64_t state_floats_;
  const int64_t own_floats_;
};

// The keys are the first factor of the scores, and the values that of the result, whose columns are
// the rows of a tile. So the cache needs no packing, and the softmax no sums across a vector.
class TiledQueriesKernel final : public GroupedKernel {
 public:
  static constexpr std::string_view kName = "weir:tiled_queries";

  TiledQueriesKernel(const Problem& problem, ThreadPool& pool)
      : GroupedKernel(problem, pool),
        tiles_(Ceiling(rows_, kTileQueries)),
        tasks_(sizes_.batch * sizes_.groups * tiles_),
        parts_(static_cast<int>(std::min<int64_t>(tasks_, pool.threads()))),
        longer_(std::max(sizes_.depth, sizes_.width)),
        own_floats_((sizes_.depth + sizes_.width + kBlock + 4) * kTileQueries +
                    RoundedUp(kBlock * longer_, kCacheLine)),
        key_rows_(OffsetsOf({{kBlock, sizes_.depth}})),
        value_rows_(OffsetsOf({{kBlock, sizes_.width}})),
        in_order_(OffsetsOf({{longer_, 1}})),
        widen_(cache_ == kFloat32 ? nullptr : FindCastLoop(cache_, kFloat32)) {
    needs_.scratch_bytes = parts_ * own_floats_ * sizeof(float);
  }

  // Later queries see more keys, so the threads take the tiles in turn.
  Status Run(const KernelArgs& args) const override {
    pool_.ParallelFor(parts_, [&](int part) {
      for (int64_t task = part; task < tasks_; task += parts_) {
        const int64_t group = task / tiles_, tile = task % tiles_;
        RunTile(args, group, tile * kTileQueries,
                static_cast<float*>(args.scratch) + part * own_floats_);
      }
    });
    return {};
  }

 private:
  static constexpr int64_t kBlock = 96;  // Of keys. Its scores stay in L1.

  void RunTile(const KernelArgs& args, int64_t group, int64_t first_row, float* scratch) const {
    std::array<Row, kTileQueries> storage;
    const std::span<Row> rows = std::span(storage).first(std::min(kTileQueries, rows_ - first_row));
    const Stretch keys = Describe(args, group, first_row, rows);
    const int64_t depth = sizes_.depth, width = sizes_.width,
                  columns = RoundedUp(std::ssize(rows), products_.panel_width);
    const auto take = [&](int64_t count) {
      return std::exchange(scratch, scratch + count * kTileQueries);
    };
    float *const queries = take(depth), *const bounds = take(2), *const most = take(1),
                 *const totals = take(1), *const sums = take(width);
    float *const scores = take(kBlock), *const spare = scratch;
    const auto panels = [&](float* data) {
      return Panels{data, columns, products_.panel_width, kTileQueries};
    };

    for (size_t i = 0; i < rows.size(); ++i) CopyScaled(rows[i], spare + i * depth);
    std::fill(spare + rows.size() * depth, spare + columns * depth, 0.0F);
    Transpose({spare, depth}, columns, depth, {queries, kTileQueries});
    std::fill(bounds, scores, 0.0F);
    std::fill(most, totals, kLowestScore);
    for (int64_t first = keys.begin; first < keys.end; first += kBlock) {
      const Stretch block = {first, std::min(first + kBlock, keys.end)};
      const auto factor = [&](int input, int64_t length) {
        const void* data = Cached(args, input, group, first);
        if (widen_ != nullptr) widen_(data, spare, block.size() * length, 0);
        return widen_ != nullptr ? spare : static_cast<const float*>(data);
      };
      products_.multiply({factor(kKeys, depth), std::span(key_rows_).first(block.size()),
                          std::span(in_order_).first(depth), true},
                         panels(queries), {}, {scores, kTileQueries});
      ScoreTile tile = {.scores = scores,
                        .keys = block.size(),
                        .columns = columns,
                        .most = most,
                        .totals = totals,
                        .sums = sums,
                        .width = width};
      Mask(rows, block, bounds, tile);
      loops_.soften_tile(tile);
      products_.multiply({factor(kValues, width), std::span(in_order_).first(width),
                          std::span(value_rows_).first(block.size())},
                         panels(scores), {.term = {sums, kTileQueries}}, {sums, kTileQueries});
    }
    Transpose({sums, kTileQueries}, width, columns, {spare, width});
    for (size_t i = 0; i < rows.size(); ++i) Finish(rows[i], most[i], totals[i], spare + i * width);
  }

  void Mask(std::span<const Row> rows, Stretch block, float* bounds, ScoreTile& tile) const {
    for (int64_t k = 0; params_.softcap > 0 && k < block.size(); ++k)
      Cap(tile.scores + k * kTileQueries, tile.columns);
    if (params_.has_bias && sizes_.bias_strides[1] == 0 && sizes_.bias_strides[2] == 0) {
      tile.bias = rows[0].bias + block.begin;
    } else if (params_.has_bias) {
      for (size_t i = 0; i < rows.size(); ++i) {
        for (int64_t k = 0; k < block.size(); ++k)
          tile.scores[k * kTileQueries + i] += rows[i].bias[block.begin + k];
      }
    }
    if (std::ranges::all_of(rows, [&](const Row& row) {
          return row.seen.begin <= block.begin && block.end <= row.seen.end;
        }))
      return;
    for (size_t i = 0; i < rows.size(); ++i) {
      bounds[i] = static_cast<float>(rows[i].seen.begin - block.begin);
      bounds[kTileQueries + i] = static_cast<float>(rows[i].seen.end - block.begin);
    }
    tile.begins = bounds;
    tile.ends = bounds + kTileQueries;
  }

  static void Transpose(Strided<const float> from, int64_t rows, int64_t columns,
                        Strided<float> to) {
    const Loop outer{columns, {1, to.row_stride}}, inner{rows, {from.row_stride, 1}};
    FindCopyLoop(kFloat32, outer, inner)(from.data, to.data, outer, inner);
  }

  const TileLoops products_ = FindTileLoops();
  const int64_t tiles_;  // Of a group.
  const int64_t tasks_;
  const int parts_;
  const int64_t longer_;  // Of a key and a value.
  const int64_t own_floats_;
  const std::vector<int32_t> key_rows_;
  const std::vector<int32_t> value_rows_;
  const std::vector<int32_t> in_order_;
  const UnaryLoop widen_;
};

void OfferGrouped(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  constexpr int64_t kLongestHead = 1 << 20;  // The offsets within a block have 32 bits.
  const GroupedAttentionGeometry sizes(problem);
  if (sizes.heads / sizes.groups * sizes.queries <= FewQueriesKernel::kMostRows) {
    Offer<FewQueriesKernel>(problem, pool, candidates);
  } else if (std::max(sizes.depth, sizes.width) <= kLongestHead) {
    Offer<TiledQueriesKernel>(problem, pool, candidates);
  }
}

constexpr CpuKernels kGroupedAttentionRows[] = {
    {"_GroupedAttention", OfferGrouped, false, {kFloat32, kFloat16, kInt64}}};

}  // namespace

std::span<const CpuKernels> GroupedAttentionKernels() { return kGroupedAttentionRows; }

}  // namespace weir::cpu
