#ifndef WEIR_OPS_EINSUM_H_
#define WEIR_OPS_EINSUM_H_

#include <string_view>

#include "weir/graph/output.h"
#include "weir/ops/inputs.h"

namespace [[gnu::visibility("default")]] weir {

// A sum of products over one or two operands, such as "bij,bjk->bik". Each letter is an axis, and
// "..." is any number of axes, which broadcast. The "->" is required.
Output Einsum(std::string_view equation, const Inputs& operands);

}  // namespace weir

#endif  // WEIR_OPS_EINSUM_H_
