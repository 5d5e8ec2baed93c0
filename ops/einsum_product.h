#ifndef WEIR_OPS_EINSUM_PRODUCT_H_
#define WEIR_OPS_EINSUM_PRODUCT_H_

#include <optional>
#include <string_view>

#include "weir/graph/output.h"

namespace weir {

// The Einsum as one BatchMatMul between transposes, which broadcasts the letters of the batch.
// Nothing if it is of another form, or if the sizes that it sums over are declared differently.
std::optional<Output> AsBroadcastProduct(std::string_view equation, const Output& a,
                                         const Output& b);

}  // namespace weir

#endif  // WEIR_OPS_EINSUM_PRODUCT_H_
