#ifndef WEIR_GRAPH_ADD_BY_NAME_H_
#define WEIR_GRAPH_ADD_BY_NAME_H_

#include "weir/graph/builder.h"
#include "weir/graph/view.h"

namespace weir {

// AddOp, for an op that has been looked up. Only one with a schema of its own has its attributes
// checked against that.
std::vector<Output> AddDescribed(const OpDef& op, bool has_schema, const std::vector<Input>& inputs,
                                 const AttrValues& attrs, const NodeOptions& options);

}  // namespace weir

#endif  // WEIR_GRAPH_ADD_BY_NAME_H_
