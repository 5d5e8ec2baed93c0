// Ops that change a Variable when they run. Each gives the variable's new value, and may itself
// stand for the variable. A run that fails before its updates, which come last, changes nothing.

#ifndef WEIR_OPS_UPDATE_H_
#define WEIR_OPS_UPDATE_H_

#include "weir/graph/output.h"

namespace [[gnu::visibility("default")]] weir {

// `value` has the variable's dtype and shape.
Output Assign(const Input& variable, const Input& value);
Output AssignAdd(const Input& variable, const Input& value);
Output AssignSub(const Input& variable, const Input& value);

// variable[indices[i]] is replaced by, or combined with, rows[i], in order. `rows` may be a scalar.
// No other row is touched, and an index out of range is an error.
Output ScatterUpdate(const Input& variable, const Input& indices, const Input& rows);
Output ScatterAdd(const Input& variable, const Input& indices, const Input& rows);
Output ScatterSub(const Input& variable, const Input& indices, const Input& rows);

}  // namespace weir

#endif  // WEIR_OPS_UPDATE_H_
