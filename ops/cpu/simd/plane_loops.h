// The microkernels of the image primitives, for the best instruction set of this machine.

#ifndef WEIR_OPS_CPU_SIMD_PLANE_LOOPS_H_
#define WEIR_OPS_CPU_SIMD_PLANE_LOOPS_H_

#include <cstddef>
#include <cstdint>

#include "weir/ops/geometry/plane_job.h"

namespace weir::cpu {

struct PlaneBuffers {
  const void* input;
  const void* gradient;  // For MaxPoolBackward.
  void* output;
  void* scratch;  // For pooling.
  // For MaxPool: the numbers that each cell has, side by side. The scratch is that much larger.
  int64_t cell_size = 1;
};

// Does items [begin, end) of a job. An item is one plane, or one row of windows: of an image for
// Im2Col, and of a plane for MaxPool.
using PlaneLoop = void (*)(const image::Job& job, const PlaneBuffers& buffers, int64_t begin,
                           int64_t end);

// For Im2Col, Col2Im, Pad and Crop.
PlaneLoop FindColumnLoop(const image::Job& job, DType dtype);

// For MaxPool and MaxPoolBackward.
PlaneLoop FindPoolLoop(const image::Job& job, DType dtype);

// The elements in each of the rows that pooling keeps in its scratch: a padded row of the image,
// with room for the widest vector to run over its end.
inline int64_t PoolRowLength(const image::Job& job) {
  return job.width.pad_before + job.width.input + job.width.pad_after + job.width.size + 16;
}

inline constexpr int kPoolRows = 4;

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_SIMD_PLANE_LOOPS_H_
