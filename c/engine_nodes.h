#ifndef WEIR_C_ENGINE_NODES_H_
#define WEIR_C_ENGINE_NODES_H_

#include <string_view>

#include "weir/c/graph.h"

namespace weir::c_api {

// Adds the nodes for prepared operations to the engine's graph, and gives each operation its own.
// A call's is the one that has its results. An error changes nothing.
Status AddEngineNodes(const SharedGraph& graph, const Operations& operations,
                      const SharedGraph::Edit& edit, std::string_view origin);

}  // namespace weir::c_api

#endif  // WEIR_C_ENGINE_NODES_H_
