// Sharing work among threads that do not all run equally fast, as on a shared machine, or on one
// with two kinds of core.

#ifndef WEIR_OPS_CPU_GEMM_PIECES_H_
#define WEIR_OPS_CPU_GEMM_PIECES_H_

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>

#include "absl/functional/function_ref.h"
#include "weir/core/os/thread_pool.h"
#include "weir/ops/cpu/simd/cut.h"

namespace weir::cpu {

// The pieces that one part is to do: its own share in order, and then the last ones of neighbours
// that are behind. So a piece's results must not depend on the part that does it.
class Pieces {
 public:
  // Calls body(part, pieces) for each of `parts`, whose shares of `count` pieces are near-equal.
  static void Share(ThreadPool& pool, int parts, int64_t count,
                    absl::FunctionRef<void(int, Pieces&)> body);

  // The same for a body(part, piece) that keeps nothing from piece to piece.
  static void ForEach(ThreadPool& pool, int parts, int64_t count,
                      absl::FunctionRef<void(int, int64_t)> body);

  std::optional<int64_t> Next();

 private:
  // What is left of a share that has been begun: the next piece in the low half, the end in the
  // high.
  struct alignas(kCacheLine) Left {
    std::atomic<uint64_t> range;
  };

  Pieces(Stretch own, std::span<Left> team, int place) : own_(own), team_(team), place_(place) {}

  Stretch own_;  // If there is no team.
  std::span<Left> team_;
  int place_;
  int helped_ = 0;  // How far away the neighbour is whose pieces are being taken.
};

// A grid whose tasks are each cut into bands, and those into strips.
class PiecedGrid {
 public:
  struct Piece {
    bool empty() const { return rows.size() <= 0 || columns.size() <= 0; }

    Stretch rows;
    Stretch columns;
  };

  // Each task is one piece.
  explicit PiecedGrid(const Grid& grid = {}) : grid_(grid) {}

  // Bands have at most `rows`, in multiples of `unit`. With few of them, and if `strips` cost
  // nothing extra, the columns are cut too. Each result takes `depth` multiply-adds.
  PiecedGrid(const Grid& grid, int64_t depth, int64_t rows, int64_t unit, bool strips);

  int64_t count() const { return grid_.tasks() * bands_ * strips_; }
  Piece operator[](int64_t number) const;

 private:
  Grid grid_;
  int64_t unit_ = 1;
  int64_t bands_ = 1;
  int64_t strip_unit_ = 1;
  int64_t strips_ = 1;
};

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_GEMM_PIECES_H_
