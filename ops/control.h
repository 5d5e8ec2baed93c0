// Branches and loops that the session decides as it runs.
//
// Each function is called once, here, to add its nodes to the graph. Those nodes run only when the
// branch is taken, or once in each iteration. Its writes, training steps and assertions then always
// run, and the rest if something needs them. They may read any value from outside. Nothing outside
// should read them.

#ifndef WEIR_OPS_CONTROL_H_
#define WEIR_OPS_CONTROL_H_

#include <functional>
#include <source_location>
#include <vector>

#include "weir/graph/output.h"

namespace [[gnu::visibility("default")]] weir {

using Branch = std::function<std::vector<Output>()>;

// The results of one branch, which have the same dtypes in both but may differ in shape.
// `condition` is a scalar, and true unless it is zero. A branch may give a node that has no value,
// such as a training step, and that counts as `true`.
std::vector<Output> If(const Output& condition, const Branch& then_branch,
                       const Branch& else_branch,
                       std::source_location here = std::source_location::current());

// The results of the branch at the scalar int32 `index`, or of the last one if there is none there.
std::vector<Output> Case(const Output& index, const std::vector<Branch>& branches,
                         std::source_location here = std::source_location::current());

using LoopCondition = std::function<Output(const std::vector<Output>& state)>;
using LoopBody = std::function<std::vector<Output>(const std::vector<Output>& state)>;

struct WhileOptions {
  // The shape that each value has in every iteration, with kAny for a size that changes. By default
  // each keeps what is known of its initial shape.
  std::vector<Shape> shapes;
};

// `state = initial; while (condition(state)) state = body(state); return state;`
std::vector<Output> While(const std::vector<Output>& initial, const LoopCondition& condition,
                          const LoopBody& body, const WhileOptions& options = {},
                          std::source_location here = std::source_location::current());

}  // namespace weir

#endif  // WEIR_OPS_CONTROL_H_
