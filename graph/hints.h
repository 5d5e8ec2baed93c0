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

// On an IdentityN of two: its first input equals its second, which is cheaper, unless a tensor of
// open size in the middle of the graph is fed or replaced.
inline constexpr std::string_view kShortcutHint = "_weir_shortcut";

// Likewise, but its second input skips values that its first is computed from, so it serves only
// if nothing in the middle of the graph is fed, replaced or differentiated by.
inline constexpr std::string_view kFusedHint = "_weir_fused";

// Likewise, but its second input is for a frozen graph.
inline constexpr std::string_view kMergedHint = "_weir_merged";

// On a node that follows from variables and constants: a frozen graph has only its value.
inline constexpr std::string_view kFoldHint = "_weir_fold";

// On an adapter's variable: the name of the constant or the variable that it adapts.
inline constexpr std::string_view kAdaptsHint = "_weir_adapts";

// On a node that is being compiled: a later op decides by its exact value, so no rule or kernel may
// round where the node itself would not.
inline constexpr std::string_view kKeepsTiesHint = "_weir_keeps_ties";

// On a matrix product with quantised weights: it may round its first factor to 8 bits.
inline constexpr std::string_view kMayRoundHint = "_weir_may_round";

// On a lookup table: the two tensors that it holds before anything is written to it.
inline constexpr std::string_view kTableKeysHint = "_weir_keys";
inline constexpr std::string_view kTableValuesHint = "_weir_values";

// On a node that uses a file, if it was loaded: the model's own path, beside which that file must
// lie, or "" if it may use none. Only a loader sets it, and it is never saved.
inline constexpr std::string_view kModelPathHint = "_weir_model_path";

// On a TrainingStep.
inline constexpr std::string_view kTrainsHint = "_weir_trains";

// On a node whose gradient is not its op's: TensorFlow's name for that gradient.
inline constexpr std::string_view kGradientTypeHint = "_gradient_op_type";

// Beside it on an IdentityN: the function that computes the gradient, a number n, and the input
// whose gradient each result is. The function takes the gradients of the first n outputs, and then
// the node's last values, which are outputs if they are among the first n and inputs otherwise.
inline constexpr std::string_view kGradientHint = "_weir_gradient";
inline constexpr std::string_view kGradientSeedsHint = "_weir_gradient_seeds";
inline constexpr std::string_view kGradientTargetsHint = "_weir_gradient_targets";

// On each of the outputs that a model declares: its position among them.
inline constexpr std::string_view kOutputHint = "_weir_output";

// On any node: a name for each size of its first output, such as "batch", or "" for none. Weir does
// not check that sizes with one name are equal.
inline constexpr std::string_view kSizeNamesHint = "_weir_size_names";

// On a NoOp: the tensors whose values an importer has assumed. See session/control/assumptions.h.
inline constexpr std::string_view kAssumedHint = "_weir_assumed";
inline constexpr std::string_view kAssumptionsName = "weir>assumptions";  // That node's.

// Not an attribute, but the scope in the name of each node that Gradients adds.
inline constexpr std::string_view kGradientScope = "gradients/";

}  // namespace weir

#endif  // WEIR_GRAPH_HINTS_H_
