#ifndef WEIR_TOOLS_PICTURE_PICTURES_H_
#define WEIR_TOOLS_PICTURE_PICTURES_H_

#include <optional>
#include <span>

#include "weir/graph/graph.h"
#include "weir/session/inspect/plan_view.h"
#include "weir/tools/picture/diagram.h"

namespace weir::picture {

// A box for each node or folded scope. Constants and variables are counted in their first reader's.
// `depth` is as in Fold.
Diagram DrawGraph(const Graph& graph, std::optional<int> depth);

// A box for each step, within a frame for its scope. Steps that were timed are coloured.
Diagram DrawPlan(std::span<const StepView> steps, std::optional<int> depth);

}  // namespace weir::picture

#endif  // WEIR_TOOLS_PICTURE_PICTURES_H_
