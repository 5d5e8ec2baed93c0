// Ops that trade blocks of space for channels or for batch entries. They take any dtype.

#ifndef WEIR_OPS_BLOCKS_H_
#define WEIR_OPS_BLOCKS_H_

#include <cstdint>

#include "weir/graph/output.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/window_options.h"

namespace [[gnu::visibility("default")]] weir {

// Makes each square of `block` x `block` pixels one pixel, with their channels in row-major order.
Output SpaceToDepth(const Input& images, int64_t block, DataFormat format = kNHWC);
Output DepthToSpace(const Input& images, int64_t block, DataFormat format = kNHWC);

// `block` has a size for each of the axes after the first that it applies to. They are padded with
// zeros, and each position within a block becomes a batch of its own, in row-major order.
Output SpaceToBatch(const Input& x, const Input& block, const Paddings& paddings);
Output BatchToSpace(const Input& x, const Input& block, const Paddings& crops);

}  // namespace weir

#endif  // WEIR_OPS_BLOCKS_H_
