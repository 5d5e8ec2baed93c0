#include "weir/ops/cpu/gemm/pieces.h"

#include <algorithm>
#include <array>
#include <limits>

#include "weir/ops/cpu/simd/tile_loops.h"

namespace weir::cpu {

void Pieces::Share(ThreadPool& pool, int parts, int64_t count,
                   absl::FunctionRef<void(int, Pieces&)> body) {
  // Looking at another core's share takes 0.1 µs, so parts help each other only within small teams.
  constexpr int kTeam = 4, kMostParts = 64;
  const auto share_of = [&](int part) { return Cut{count, 1, parts}[part]; };
  if (parts == 1) {
    Pieces all({0, count}, {}, 0);
    return body(0, all);
  }
  if (parts > kMostParts || count <= parts || count > std::numeric_limits<uint32_t>::max()) {
    return pool.ParallelFor(parts, [&](int part) {
      Pieces pieces(share_of(part), {}, 0);
      body(part, pieces);
    });
  }
  std::array<Left, kMostParts> left;
  pool.ParallelFor(parts, [&](int part) {
    const int first = part / kTeam * kTeam;
    const auto [begin, end] = share_of(part);
    left[part].range.store(static_cast<uint64_t>(end) << 32 | begin, std::memory_order_relaxed);
    Pieces pieces({}, std::span(left).subspan(first, std::min(kTeam, parts - first)), part - first);
    body(part, pieces);
  });
}

void Pieces::ForEach(ThreadPool& pool, int parts, int64_t count,
                     absl::FunctionRef<void(int, int64_t)> body) {
  Share(pool, parts, count, [&](int part, Pieces& pieces) {
    while (const std::optional<int64_t> piece = pieces.Next()) body(part, *piece);
  });
}

std::optional<int64_t> Pieces::Next() {
  if (own_.begin < own_.end) return own_.begin++;
  for (; helped_ < std::ssize(team_); ++helped_) {
    std::atomic<uint64_t>& range = team_[(place_ + helped_) % team_.size()].range;
    uint64_t seen = range.load(std::memory_order_relaxed);
    while (static_cast<uint32_t>(seen) < seen >> 32) {
      const uint64_t rest = helped_ == 0 ? seen + 1 : seen - (uint64_t{1} << 32);
      if (range.compare_exchange_weak(seen, rest, std::memory_order_relaxed))
        return helped_ == 0 ? static_cast<uint32_t>(seen) : rest >> 32;
    }
  }
  return std::nullopt;
}

PiecedGrid::PiecedGrid(const Grid& grid, int64_t depth, int64_t rows, int64_t unit, bool strips)
    : grid_(grid), unit_(unit) {
  // A tile is at most this wide, unless it has few rows.
  constexpr int64_t kNarrowestStrip = 64;
  constexpr int64_t kEnoughPieces = 16;
  if (grid.tasks() == 1) return;
  const int64_t height = grid.rows.longest(), width = grid.columns.longest();
  const int64_t wanted = std::min(kEnoughPieces, height * width / Ceiling(4 * kGrainWork, depth));
  if (wanted <= 1) return;
  bands_ = Cut::AtMost(std::max(rows, unit), height, unit).parts;
  strip_unit_ = height < kTileRows ? 2 * kNarrowestStrip : kNarrowestStrip;
  if (strips) strips_ = std::clamp<int64_t>(width / strip_unit_, 1, Ceiling(wanted, bands_));
}

PiecedGrid::Piece PiecedGrid::operator[](int64_t number) const {
  const int64_t task = number / (bands_ * strips_);
  const Stretch rows = grid_.RowsOf(task), columns = grid_.ColumnsOf(task);
  return {Cut{rows.size(), unit_, bands_}[number / strips_ % bands_] + rows.begin,
          Cut{columns.size(), strip_unit_, strips_}[number % strips_] + columns.begin};
}

}  // namespace weir::cpu
