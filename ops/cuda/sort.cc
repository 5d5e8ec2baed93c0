#include "weir/ops/cuda/sort.h"

#include <algorithm>
#include <bit>

#include "weir/core/errors.h"

namespace weir::cuda {

int SortTileFor(int64_t count) {
  constexpr int64_t kPairForEachLane = 64;
  return static_cast<int>(
      std::bit_ceil<uint64_t>(std::clamp<int64_t>(count, kPairForEachLane, kSortTile)));
}

Grid SortGridOf(int64_t count, int tile, int key_bytes) {
  constexpr int kMostThreads = 512;
  return {.blocks_x = static_cast<int>(CeilDiv<int64_t>(count, tile)),
          .threads = std::min(tile / 2, kMostThreads),
          .shared_bytes = tile * key_bytes};
}

Result<TileMerger> TileMerger::Create(Gpu& gpu, int key_bytes, int64_t count, int64_t length) {
  TileMerger merger;
  if (length <= kSortTile) return merger;
  if (count > kMaxElements) return TooLarge("the number of elements to sort");
  merger.grid_ = SortGridOf(count, kSortTile, key_bytes);
  merger.length_ = static_cast<int>(length);
  WEIR_ASSIGN_OR_RETURN(merger.function_,
                        gpu.FunctionFor({"sort.cuh", key_bytes == 8 ? "MergeKeys<SortKey>"
                                                                    : "MergeKeys<WideSortKey>"}));
  return merger;
}

Status TileMerger::Launch(Stream& stream, void* keys) const {
  for (int sorted = kSortTile; sorted < length_; sorted *= 2) {
    for (int gap = sorted; gap >= kSortTile / 2; gap /= 2) {
      WEIR_RETURN_IF_ERROR(
          stream.Launch(*function_, grid_, MergeStepParams{gap, gap == sorted}, keys));
    }
  }
  return {};
}

}  // namespace weir::cuda
