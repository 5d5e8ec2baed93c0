#ifndef WEIR_OPS_HOST_TEXT_NUMERALS_H_
#define WEIR_OPS_HOST_TEXT_NUMERALS_H_

#include <cstdint>
#include <string_view>

#include "weir/core/dtype_table.h"
#include "weir/core/tensor.h"

namespace weir::host {

inline constexpr DTypeSet kReadableNumbers = {kFloat32, kFloat64, kInt32, kInt64, kUInt32, kUInt64};

// Sets one element of a tensor of kReadableNumbers or strings. A number may have spaces around it.
Status ReadElement(std::string_view text, Tensor& to, int64_t position);

}  // namespace weir::host

#endif  // WEIR_OPS_HOST_TEXT_NUMERALS_H_
