#include "weir/ops/cpu/gemm/paired_weights.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <span>
#include <utility>

#include "weir/core/errors.h"
#include "weir/ops/cpu/gemm/panels.h"
#include "weir/ops/cpu/own_kernel.h"

namespace weir::cpu {
namespace {

// A tile's rows of one block stay in L1, and a band of whole rows stays in L2 while all the weights
// pass by it.
constexpr int64_t kDeepestPaired = 768;
constexpr int64_t kBalancedFloats = 128 << 10;

// An activation follows while this many columns of its results are in cache.
constexpr int64_t kPairedColumns = 256;

// Whether some weight has bits far below the top of those before it. Sums of products with the
// weights are then rounded, in whatever way they are taken.
bool AreFinelyGraded(std::span<const float> weights) {
  float largest = 0;
  return std::ranges::any_of(weights, [&](float weight) {
    largest = std::max(largest, std::abs(weight));
    if (largest == 0 || !std::isfinite(largest)) return false;
    const float steps = std::scalbn(weight, 17 - std::ilogb(largest));
    return steps != std::trunc(steps);
  });
}

}  // namespace

bool PairedWeights::Suit(const Constant& b, int64_t depth, int64_t columns) {
  return b.encoding() == nullptr && depth >= 128 && columns >= 128;
}

PairedWeights::PairedWeights(int64_t depth, int64_t columns)
    : blocks_(Cut::AtMost(kDeepestPaired, depth, 3 * BalancedRows::kUnit)),
      columns_(columns),
      row_scales_(RoundedUp(tiles_.PackedSize(depth, columns), BalancedRows::kUnit)),
      terms_(row_scales_ + RoundedUp(depth, BalancedRows::kUnit)),
      verdict_(terms_ + tiles_.PackedSize(2 * blocks_.parts, columns)) {}

Result<PairedWeights> PairedWeights::Pack(const Constant& b, const ProductGeometry& geometry,
                                          ThreadPool& pool) {
  PairedWeights weights(geometry.depth, geometry.columns);
  const auto make = [&] {
    Result<Tensor> packed = CopyToPanels(b, geometry, weights.verdict_ + 1, pool);
    if (!packed.ok()) return packed;
    auto* matrix = static_cast<float*>(packed->mutable_data());
    std::fill(matrix + weights.row_scales_, matrix + weights.verdict_, 0.0F);
    const std::span<const float> all(matrix,
                                     weights.tiles_.PackedSize(geometry.depth, geometry.columns));
    matrix[weights.verdict_] = AreFinelyGraded(all) && weights.Balance(matrix, pool) ? 1 : 0;
    return packed;
  };
  WEIR_ASSIGN_OR_RETURN(weights.packed_, b.Derived("paired " + PanelsKey(geometry), make));
  return weights;
}

// It leaves the panels as they are unless it returns true.
bool PairedWeights::Balance(float* matrix, ThreadPool& pool) const {
  const auto visit_parts = [&](const Cut& rows, const Cut& columns, const auto& visit) {
    const int64_t count = rows.parts * columns.parts;
    SplitByBytes(pool, count, rows.longest() * columns.longest() * sizeof(float))
        .Run(pool, [&](int, int64_t begin, int64_t end) {
          for (int64_t i = begin; i < end; ++i)
            visit(i / columns.parts, rows[i / columns.parts], columns[i % columns.parts]);
        });
  };
  float* const scales = matrix + row_scales_;
  const Cut bands = Cut::AtMost(blocks_.unit, blocks_.length, blocks_.unit);
  visit_parts(bands, {columns_, 1}, [&](int64_t, Stretch rows, Stretch columns) {
    loops_.measure_rows(PanelsIn(matrix, rows, columns), rows.size(), scales + rows.begin);
  });
  const Cut panels = Cut::AtMost(tiles_.panel_width, columns_, tiles_.panel_width);
  std::atomic<bool> even = true;
  visit_parts(blocks_, panels, [&](int64_t block, Stretch rows, Stretch columns) {
    if (even &&
        !loops_.measure_columns(PanelsIn(matrix, rows, columns), rows.size(), scales + rows.begin,
                                TermsIn(matrix, block).scales + columns.begin))
      even = false;
  });
  if (!even) return false;
  visit_parts(blocks_, panels, [&](int64_t block, Stretch rows, Stretch columns) {
    loops_.balance_weights(PanelsIn(matrix, rows, columns), rows.size(), scales + rows.begin,
                           TermsIn(matrix, block).From(columns.begin));
  });
  return true;
}

Panels PairedWeights::PanelsIn(float* matrix, Stretch depth, Stretch columns) const {
  return tiles_.PanelsAt(matrix + columns.begin * blocks_.length + depth.begin * tiles_.panel_width,
                         blocks_.length, columns.size());
}

ColumnTerms PairedWeights::TermsIn(float* matrix, int64_t block) const {
  const int64_t width = tiles_.PackedSize(1, columns_);
  float* starts = matrix + terms_ + 2 * block * width;
  return {starts, starts + width};
}

int64_t PairedWeights::most_rows() const {
  return std::clamp<int64_t>(kBalancedFloats / blocks_.length / kPairedTileRows, 10, 40) *
         kPairedTileRows;
}

int64_t PairedWeights::ScratchFloats(int64_t rows) const {
  return std::min(rows, most_rows()) * blocks_.parts * BalancedRows::StrideFor(blocks_.longest());
}

BalancedRows PairedWeights::BlockIn(const Scratch& scratch, int64_t block) const {
  const int64_t rows = scratch.balanced.size();
  return {scratch.floats + block * rows * BalancedRows::StrideFor(blocks_.longest()), rows,
          blocks_[block].size()};
}

void PairedWeights::Multiply(Reader read, Stretch rows, Stretch columns, const Sink& sink,
                             Scratch& scratch) const {
  const Cut bands = Cut::AtMost(most_rows(), rows.size(), kPairedTileRows);
  for (int64_t i = 0; i < bands.parts; ++i) {
    const Stretch band = bands[i] + rows.begin;
    const bool kept = std::exchange(scratch.balanced, band) == band;
    for (int64_t left = columns.begin; left < columns.end; left += kPairedColumns) {
      const Stretch part = {left, std::min(left + kPairedColumns, columns.end)};
      const Sink to = sink.From(bands[i].begin, left - columns.begin);
      for (int64_t block = 0; block < blocks_.parts; ++block) {
        const Stretch depth = blocks_[block];
        const BalancedRows a = BlockIn(scratch, block);
        if (!kept && left == columns.begin)
          loops_.balance(read(band, depth, {a.data, a.stride()}),
                         data() + row_scales_ + depth.begin, a);
        const bool last = block + 1 == blocks_.parts;
        const int64_t following = !last ? left : part.end % columns_;
        Panels b = PanelsIn(data(), depth, part);
        b.next = PanelsIn(data(), blocks_[last ? 0 : block + 1], {following, following}).data;
        loops_.multiply(a, b, TermsIn(data(), block).From(left),
                        to.EpilogueOfPart(block == 0, last), to.c);
      }
      to.Activate(band.size(), part.size());
    }
  }
}

void AddPairedTwin(Candidates& candidates, decltype(Candidate::prepare) prepare) {
  const bool pays = PairingPays();
  Candidate twin = {candidates.back().name + " paired", std::move(prepare), nullptr,
                    pays ? candidates.back().cost : Cost::kUnsuited, /*shortcut=*/true};
  candidates.insert(candidates.end() - (pays ? 1 : 0), std::move(twin));
}

}  // namespace weir::cpu
