#ifndef WEIR_C_IMPORT_H_
#define WEIR_C_IMPORT_H_

#include <string_view>

#include "weir/c/graph.h"

namespace weir::c_api {

// Adds the nodes and the functions under their own names. The caller holds the graph's lock.
Status Import(SharedGraph& graph, proto::GraphDef message, const SharedGraph::Edit& edit,
              std::string_view origin);

}  // namespace weir::c_api

#endif  // WEIR_C_IMPORT_H_
