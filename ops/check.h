// Ops that fail a run when a value is wrong.

#ifndef WEIR_OPS_CHECK_H_
#define WEIR_OPS_CHECK_H_

#include <string_view>

#include "weir/graph/output.h"
#include "weir/ops/inputs.h"

namespace [[gnu::visibility("default")]] weir {

// Fails, and shows `data`, unless the scalar `condition` is true. It has no value, so run it as a
// target or as a control dependency.
Output Assert(const Input& condition, const Inputs& data);

// `x` itself, or an error that starts with `message` if an element is NaN or infinite.
Output CheckNumerics(const Input& x, std::string_view message);

}  // namespace weir

#endif  // WEIR_OPS_CHECK_H_
