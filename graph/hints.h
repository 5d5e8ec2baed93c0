// Attributes that hold what TensorFlow keeps beside a graph. They survive a save, and it ignores
// them.

#ifndef WEIR_GRAPH_HINTS_H_
#define WEIR_GRAPH_HINTS_H_

#include <string_view>

namespace weir {

// On a variable: the name of an output, and two bools.
inline constexpr std::string_view kInitialValueHint = "_weir_initial_value";
inline constexpr std::string_view kTrainableHint = "_weir_trainable";
inline constexpr std::string_view kSeldomWrittenHint = "_weir_seldom_written";

// On a TrainingStep.
inline constexpr std::string_view kTrainsHint = "_weir_trains";

// On each of the outputs that a model declares: its position among them.
inline constexpr std::string_view kOutputHint = "_weir_output";

}  // namespace weir

#endif  // WEIR_GRAPH_HINTS_H_
