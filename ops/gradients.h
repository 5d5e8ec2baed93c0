// Automatic differentiation, which adds the nodes that compute gradients to the graph.

#ifndef WEIR_OPS_GRADIENTS_H_
#define WEIR_OPS_GRADIENTS_H_

#include <optional>
#include <source_location>
#include <string>
#include <vector>

#include "weir/graph/output.h"
#include "weir/graph/phase.h"

namespace [[gnu::visibility("default")]] weir {

struct GradientOptions {
  // One for each y, with its dtype and shape: the weights of its elements in the sum. Ones if
  // empty.
  std::vector<Output> seeds;
  // The phase of the runs that will compute the gradients. If unset, they are right in both.
  std::optional<Phase> phase;
  // Whether an x that no gradient reaches gets zeros, rather than an error. None passes through
  // integers, StopGradient or steps such as Floor.
  bool zeros_if_unreached = false;
  // Patterns of names, such as "block*". The values within each scope that one matches are not kept
  // for the gradients, but computed again.
  std::vector<std::string> recompute;
};

// The gradient of the sum of all the elements of `ys` with respect to each of `xs`, with that x's
// dtype and shape. All are floats. The results can be differentiated in their turn. An op that has
// no gradient is an error for each x that lies behind it.
std::vector<Output> Gradients(const std::vector<Output>& ys, const std::vector<Output>& xs,
                              const GradientOptions& options = {});

// What your own gradient function is given. It returns one gradient for each x, where Output()
// stands for zero, as do the xs that its list does not reach.
struct GradientArgs {
  std::vector<Output> xs;
  std::vector<Output> ys;
  std::vector<Output> dys;  // The gradient of each y.
};

// It cannot capture, since a graph that held an Output would never be freed. Pass all that it needs
// among the xs.
using GradientFunction = std::vector<Output> (*)(const GradientArgs& args);

// `ys` themselves, but their gradient goes to `xs` by way of `gradient`, and not through the nodes
// that computed them. It is also called at once, in a graph of its own, so that a
// saved graph has the nodes that it makes.
std::vector<Output> CustomGradient(const std::vector<Output>& ys, const std::vector<Output>& xs,
                                   GradientFunction gradient,
                                   std::source_location here = std::source_location::current());

}  // namespace weir

#endif  // WEIR_OPS_GRADIENTS_H_
