// Layers such as dropout compute one thing in training and another in inference. A run is in
// training if it needs a TrainingStep, as an optimiser's step is, and in inference otherwise.

#ifndef WEIR_GRAPH_PHASE_H_
#define WEIR_GRAPH_PHASE_H_

#include <cstdint>
#include <source_location>
#include <string_view>
#include <vector>

#include "weir/graph/graph.h"

namespace [[gnu::visibility("default")]] weir {

enum class Phase : uint8_t { kInference, kTraining };

// One of two values of the same dtype and shape, by the phase of the run. The other is not
// computed.
Output IfTraining(const Input& in_training, const Input& in_inference);

// A Group that puts each run that needs it in training.
Output TrainingStep(const Graph& graph, const std::vector<Output>& dependencies,
                    std::string_view name = {},
                    std::source_location here = std::source_location::current());

}  // namespace weir

#endif  // WEIR_GRAPH_PHASE_H_
