#ifndef WEIR_OPS_CUDA_COPY_H_
#define WEIR_OPS_CUDA_COPY_H_

#include <initializer_list>

#include "weir/ops/cuda/sequence.h"
#include "weir/ops/geometry/copy_plan.h"

namespace weir::cuda {

// One strided copy as one launch. The two arrays may be floats that are stored differently.
void AddCopy(Sequence& sequence, const StridedCopy& copy, const Array& from, const Array& to);

// From a dense array of `shape`, with no size 0, to one with its axes in `order`.
void AddTranspose(Sequence& sequence, const Shape& shape, std::initializer_list<int> order,
                  const Array& from, const Array& to);

// From rows of `length` floats to rows that end in zeros, and are a multiple of 8 long.
void AddPadding(Sequence& sequence, int64_t length, const Array& from, const Array& to);

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_COPY_H_
