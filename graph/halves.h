#ifndef WEIR_GRAPH_HALVES_H_
#define WEIR_GRAPH_HALVES_H_

#include "weir/graph/node.h"

namespace weir {

// Whether the node casts to a 16-bit float a float32 that was worked out from that dtype alone, as
// converters have the ops that need more range do. It rounds no more on purpose than those ops
// would.
bool ReturnsToHalves(const Node& cast);

}  // namespace weir

#endif  // WEIR_GRAPH_HALVES_H_
