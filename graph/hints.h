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

// On a variable: only the rows that a step has gathered are updated.
inline constexpr std::string_view kSparseUpdatesHint = "_weir_sparse_updates";

// On a variable: it is the float32 master of a 16-bit weight. Zeros stand for the weight itself.
inline constexpr std::string_view kMasterHint = "_weir_master";

// On an IdentityN of two: its first input equals its second, which is cheaper, unless a run feeds
// a tensor of open size in the middle of the graph.
inline constexpr std::string_view kShortcutHint = "_weir_shortcut";

// On a node that is being compiled: a later op decides by its exact value, so no rule or kernel may
// round where the node itself would not.
inline constexpr std::string_view kKeepsTiesHint = "_weir_keeps_ties";

// On a TrainingStep.
inline constexpr std::string_view kTrainsHint = "_weir_trains";

// On each of the outputs that a model declares: its position among them.
inline constexpr std::string_view kOutputHint = "_weir_output";

}  // namespace weir

#endif  // WEIR_GRAPH_HINTS_H_
