// Reshaping that keeps what is known of a shape, though some sizes are only known at run time.

#ifndef WEIR_NN_SHAPES_H_
#define WEIR_NN_SHAPES_H_

#include <cstdint>
#include <vector>

#include "weir/graph/output.h"

namespace weir::nn {

// kAny if it is unknown, or if there is no axis.
int64_t LastSize(const Output& x);

// [0, 1, ..., rank - 1]. For an unknown rank it is computed at run time.
Input AllAxes(const Output& x);

// `x` as a matrix with its own last axis.
Output AsRows(const Output& x);

// `x` with the sizes of the first `axes` axes of `like`, which has a rank, and then `rest`.
Output ReshapeAfter(const Output& x, const Output& like, int axes,
                    const std::vector<int64_t>& rest);

// A Cast, if one is needed.
Output InDType(const Output& x, DType dtype);

// As float32 if it is a 16-bit float, which lacks the range for squares and the precision for
// averages.
Output Widened(const Output& x);

}  // namespace weir::nn

#endif  // WEIR_NN_SHAPES_H_
