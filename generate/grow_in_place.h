#ifndef WEIR_GENERATE_GROW_IN_PLACE_H_
#define WEIR_GENERATE_GROW_IN_PLACE_H_

#include "weir/generate/state_layout.h"
#include "weir/session/compile/working_graph.h"

namespace weir {

// Gives the compiler's copy of the layout's request the feeds and the fetches that the layout
// describes. Each cache becomes a buffer that is written in place, and what read the cache reads a
// prefix of that buffer.
Status GrowInPlace(const StateLayout& layout, WorkingGraph& working);

}  // namespace weir

#endif  // WEIR_GENERATE_GROW_IN_PLACE_H_
