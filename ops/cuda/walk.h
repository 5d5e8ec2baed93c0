// Shares out a walk along an axis. See kernels/walk.cuh.

#ifndef WEIR_OPS_CUDA_WALK_H_
#define WEIR_OPS_CUDA_WALK_H_

#include "weir/ops/cuda/kernels/walk_params.h"
#include "weir/ops/cuda/launch.h"

namespace weir::cuda {

// Who may share a column.
enum class Sharing : uint8_t { kNobody, kOneBlock, kManyBlocks };

// The columns along `axis`, of which there is at least one.
WalkParams WalkOf(const Gpu& gpu, const Shape& shape, int axis, Sharing sharing);

// The axis that the problem's input 1 names.
int WalkedAxis(const Problem& problem);

// `total_bytes` is the size of what the lanes combine.
Grid WalkGridOf(const WalkParams& walk, int total_bytes);

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_WALK_H_
