// Pieces from which the files of ops write their gradient rules.
//
// A rule need not mind what is known of its results' shapes, which take on those of the inputs.
// Arithmetic on shapes is done at Compile or at Bind, so it costs a run nothing.

#ifndef WEIR_OPS_GRADIENT_RULES_H_
#define WEIR_OPS_GRADIENT_RULES_H_

#include <vector>

#include "absl/functional/function_ref.h"
#include "weir/graph/backward.h"
#include "weir/ops/gradients.h"
#include "weir/ops/op_rows.h"

namespace weir {

inline constexpr DTypeSet kDifferentiable = kFloats | kComplex | DTypeSet{kVariant};

// Whole rules.

// For an op whose result does not change, or does so only in steps.
std::vector<Output> ZeroGradient(const Backward& op);

// Differentiates the nodes that the op's `lower` or `decompose` makes, which must be ops that a
// file may hold.
std::vector<Output> ThroughLowering(const Backward& op);
std::vector<Output> ThroughDecomposition(const Backward& op);

// Likewise for any composition that computes the op's outputs.
std::vector<Output> Through(const Backward& op, Lowering compose);

// Calls gradient(input) for each input that is wanted.
std::vector<Output> EachWanted(const Backward& op, absl::FunctionRef<Output(int input)> gradient);

// Calls a user's function, whose xs are the inputs from `first_x` on.
std::vector<Output> CallUserGradient(
    const Backward& op, int first_x, int num_ys,
    absl::FunctionRef<std::vector<Output>(const GradientArgs&)> gradient);

inline constexpr std::string_view kGivesBools = "its result is a bool";
inline constexpr std::string_view kGivesIntegers = "its result is an integer";

// `gradient`, or if that is Output(), zeros like `x`.
Output OrZeros(const Output& gradient, const Output& x);

// `gradient` with all that is known of the shape of `x`, or an error if its dtype or shape differs.
Output AsGradientOf(Value x, const Output& gradient);

// Those of the named attributes that the node has, for the op that computes its gradient.
Attrs AttrsOf(const Node& node, std::initializer_list<std::string_view> names);

Graph GraphOf(const Output& x);

// A scalar with the dtype of `x`.
Tensor ScalarLike(const Output& x, double value);

// Shapes, as int32. Each is a constant where it is known, and then does not depend on `x`.

Output SizesOf(const Output& x);
Output NumAxesOf(const Output& x);

// The scalar size of one axis. A negative one counts from the end.
Output SizeAlong(const Output& x, int axis);

// One axis of `x` or a list of them, as a vector of axes that are counted from the front.
Output ResolvedAxes(const Output& axes, const Output& x);

// The vector of the sizes of `x` along one axis or a list of them.
Output SizesAlong(const Output& x, const Output& axes);

// The adjoints of ops that repeat or move elements.

Output ReshapeLike(const Output& gradient, const Output& x);

// The scalar sum of all the elements.
Output SumOfAll(const Output& x);

// Sums `gradient` over the axes along which `x` would be broadcast to its shape. The caller knows
// that the last `own_axes` are not among them.
Output SumToShapeOf(const Output& gradient, const Output& x, int own_axes = 0);

// Likewise for an input of an op whose inputs broadcast with each other. It often finds that there
// is nothing to sum where SumToShapeOf would have to leave the question to Bind.
Output Unbroadcast(const Backward& op, int input, const Output& gradient, int own_axes = 0);

// A tensor of int32 with these sizes, in which each element is its own row-major position.
Output PositionsIn(const Output& sizes);

// The gradient of an op that only copies the rows of a tensor whose shape starts with `sizes`.
// `copy` does the same to their positions, and gives a negative one where the op makes up a row.
// The result has one axis in the place of `sizes`.
Output SumToSources(const Output& gradient, const Output& sizes,
                    absl::FunctionRef<Output(const Output& positions)> copy);

// Gather on axis 0, but a negative index gives a row of zeros.
Output GatherOrZeros(const Output& x, const Output& indices);

// Reductions. These give each element of a tensor the sum, or the product, of its group.
using OverGroup = absl::FunctionRef<Output(const Output&)>;

// The derivative of a group's `extreme`, which the elements that equal it share evenly.
Output ShareOfExtreme(const Output& x, const Output& extreme, OverGroup sum);

// The derivative of a group's product. It never divides by an element that is zero.
Output ProductOfOthers(const Output& x, OverGroup product, OverGroup sum);

// Builders that only rules need. Each is defined beside its op.

// The axes along which a tensor of the first shape is broadcast to go with one of the second.
Output BroadcastAxes(const Output& sizes, const Output& other_sizes);

// Cuts `x` into parts as long along `axis` as `parts` are.
std::vector<Output> SplitLike(const Output& x, const std::vector<Output>& parts,
                              const Output& axis);

// `indices`, once a run has seen that each names a row of a tensor with these int64 sizes.
Output CheckedRows(const Output& indices, const Output& sizes);

// The gradient of the logits, given their softmax and its gradient.
Output SoftmaxGrad(const Output& y, const Output& dy);

}  // namespace weir

#endif  // WEIR_OPS_GRADIENT_RULES_H_
