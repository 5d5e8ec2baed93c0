#include "weir/ops/cuda/walk.h"

#include <algorithm>
#include <bit>

#include "weir/ops/geometry/axes.h"

namespace weir::cuda {

WalkParams WalkOf(const Gpu& gpu, const Shape& shape, int axis, Sharing sharing) {
  const auto power_of_two = [](int wanted, int most) {
    return static_cast<int>(std::bit_ceil<unsigned>(std::min(wanted, most)));
  };
  const int columns = CountOf(WithoutAxis(shape, axis));
  const int length = static_cast<int>(shape[axis]);
  const int inner = CountOf(AxesFrom(shape, axis + 1));
  const int across = power_of_two(inner, 32);
  const int lanes = sharing == Sharing::kNobody
                        ? 1
                        : power_of_two(CeilDiv(length, kRowsPerLane), kBlockThreads / across);

  // Chunks cost a second launch, so they are only for a GPU that would be idle for several rounds.
  constexpr int kBlocksPerMultiprocessor = 4;
  constexpr int kFewRounds = 4;
  const int round = lanes * kRowsPerLane;
  const int rounds = std::max(CeilDiv(length, round), 1);
  const int blocks = CeilDiv(columns, kBlockThreads / lanes);
  const int room = kBlocksPerMultiprocessor * gpu.driver()->properties().multiprocessors / blocks;
  const bool splits = sharing == Sharing::kManyBlocks && rounds > kFewRounds && room > 1;
  const int chunk_rounds = splits ? CeilDiv(rounds, room) : rounds;
  return {.columns = columns,
          .length = length,
          .inner = Divisor(inner),
          .across = Divisor(across),
          .lanes = Divisor(lanes),
          .chunk = chunk_rounds * round,
          .chunks = CeilDiv(rounds, chunk_rounds)};
}

int WalkedAxis(const Problem& problem) {
  return *ResolveAxis(ToIntegers(*problem.input(1).constant->held())[0],
                      problem.input(0).shape.rank());
}

Grid WalkGridOf(const WalkParams& walk, int total_bytes) {
  return {.blocks_x = CeilDiv(walk.columns, kBlockThreads / walk.lanes.value()),
          .blocks_y = walk.chunks,
          .threads = kBlockThreads,
          .shared_bytes = 2 * kBlockThreads * total_bytes};
}

}  // namespace weir::cuda
