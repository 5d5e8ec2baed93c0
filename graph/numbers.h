// Gives a dtype to the numbers that a user writes among a builder's arguments.

#ifndef WEIR_GRAPH_NUMBERS_H_
#define WEIR_GRAPH_NUMBERS_H_

#include "weir/core/tensor.h"

namespace weir {

// `numbers` holds float64, int64, uint64 or bool. With kUnknownDType they become float32, or int32
// if they are integers that fit. A number that an integer dtype cannot hold is an error.
Result<Tensor> ConvertNumbers(const Tensor& numbers, DType dtype);

}  // namespace weir

#endif  // WEIR_GRAPH_NUMBERS_H_
