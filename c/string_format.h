#ifndef WEIR_C_STRING_FORMAT_H_
#define WEIR_C_STRING_FORMAT_H_

#include <span>
#include <vector>

#include "weir/core/tensor.h"
#include "weir/graph/attrs.h"

namespace weir::c_api {

// TensorFlow's op of this name, through which cppflow prints every tensor.
Result<std::vector<Tensor>> StringFormat(const Attrs& attrs, std::span<const Tensor> inputs);

}  // namespace weir::c_api

#endif  // WEIR_C_STRING_FORMAT_H_
