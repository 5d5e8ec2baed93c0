#ifndef WEIR_FORMATS_TENSORFLOW_FUNCTIONS_H_
#define WEIR_FORMATS_TENSORFLOW_FUNCTIONS_H_

#include <vector>

#include "weir/graph/import.h"
#include "weir/proto/graph.pb.h"

namespace weir {

// Replaces each call of a function in `message` by the function's nodes, under the call's name as a
// scope, and a node of that name with its results. A call that is recursive or malformed stays.
// Each If, Case and While is given its functions, and each custom gradient its own, in which calls
// are inlined too.
Result<std::vector<NodeRecord>> InlineCalls(std::vector<NodeRecord> nodes,
                                            const proto::FunctionDefLibrary& message,
                                            const OpTable& ops, std::string_view origin);

}  // namespace weir

#endif  // WEIR_FORMATS_TENSORFLOW_FUNCTIONS_H_
