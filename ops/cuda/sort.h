// The part of a sort that goes beyond one block's tile. See kernels/sort.cuh.

#ifndef WEIR_OPS_CUDA_SORT_H_
#define WEIR_OPS_CUDA_SORT_H_

#include "weir/ops/cuda/kernels/sort_params.h"
#include "weir/ops/cuda/launch.h"

namespace weir::cuda {

// The keys for a block to hold, if there are `count` in all. It is a power of two.
int SortTileFor(int64_t count);

// A block for each `tile` of `count` keys, with shared memory for them.
Grid SortGridOf(int64_t count, int tile, int key_bytes);

class TileMerger {
 public:
  // `count` keys of 8 or 16 bytes, in rows of `length`, which is a power of two.
  static Result<TileMerger> Create(Gpu& gpu, int key_bytes, int64_t count, int64_t length);

  // Sorts each row, whose tiles are sorted. A row within one tile takes no launch.
  Status Launch(Stream& stream, void* keys) const;

 private:
  const Function* function_ = nullptr;
  Grid grid_;
  int length_ = 0;
};

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_SORT_H_
