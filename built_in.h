// The library's table, for its own tools and tests.

#ifndef WEIR_BUILT_IN_H_
#define WEIR_BUILT_IN_H_

#include "weir/graph/op_def.h"
#include "weir/session/runtime/backend.h"

namespace weir {

const OpTable& BuiltInOps();
Backend BuiltInBackend(const SessionOptions& options = {});

}  // namespace weir

#endif  // WEIR_BUILT_IN_H_
