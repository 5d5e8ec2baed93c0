#include "weir/ops/gradients.h"

#include <algorithm>

#include "weir/core/errors.h"
#include "weir/graph/names.h"
#include "weir/graph/order.h"
#include "weir/ops/autodiff/backprop.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/repeat.h"

namespace weir {
namespace {

// A loaded node has no dtype if it, or one before it, is unsupported or malformed.
Status WhyUntyped(const Node* node) {
  const std::vector<const Node*> order = PostOrder(std::span(&node, 1)).nodes;
  const Node& first = **std::ranges::find(order, false, &Node::inferred);
  return first.Blame(first.fault.ok() ? Unimplemented("Weir cannot run it") : first.fault);
}

Status CheckDifferentiable(const Output& output, const Output& first_y) {
  WEIR_RETURN_IF_ERROR(output.status());
  const Node* node = GraphAccess::ValueOf(output).node;
  if (node->graph != GraphAccess::ValueOf(first_y).node->graph) {
    return InvalidArgument("Gradients: '", output.name(), "' and '", first_y.name(),
                           "' are in different graphs");
  }
  if (!node->inferred) return WhyUntyped(node);
  if (kFloats.contains(output.dtype())) return {};
  return InvalidArgument("Gradients: '", output.name(), "' is ", output.dtype(), " but must be ",
                         kFloats.ToString());
}

Status CheckArguments(const std::vector<Output>& ys, const std::vector<Output>& xs,
                      const std::vector<Output>& seeds) {
  if (ys.empty()) return InvalidArgument("Gradients: there are no ys");
  if (!seeds.empty() && seeds.size() != ys.size()) {
    return InvalidArgument("Gradients: it has ", Counted(seeds.size(), "seed"), " for ",
                           Counted(ys.size(), "y"));
  }
  for (const std::vector<Output>* list : {&ys, &xs, &seeds}) {
    for (const Output& output : *list) WEIR_RETURN_IF_ERROR(CheckDifferentiable(output, ys[0]));
  }
  return {};
}

Status CheckPatterns(const Graph& graph, std::span<const std::string> patterns) {
  for (const std::string& pattern : patterns) {
    const auto matches = [&](const Node* node) {
      return MatchedScope({&pattern, 1}, node->name).has_value();
    };
    if (std::ranges::none_of(GraphAccess::State(graph)->nodes(), matches))
      return InvalidArgument("Gradients: the pattern '", pattern,
                             "' matches no layer to recompute");
  }
  return {};
}

Result<std::vector<Output>> SeedsFor(const std::vector<Output>& ys, std::vector<Output> seeds) {
  const NameScope scope(GraphOf(ys[0]), "gradients");
  for (size_t i = 0; i < ys.size(); ++i) {
    if (i == seeds.size()) seeds.push_back(OnesLike(ys[i]));
    seeds[i] = AsGradientOf(GraphAccess::ValueOf(ys[i]), seeds[i]);
    if (!seeds[i].ok()) return seeds[i].status().WithContext("Gradients");
  }
  return seeds;
}

}  // namespace

std::vector<Output> Gradients(const std::vector<Output>& ys, const std::vector<Output>& xs,
                              const GradientOptions& options) {
  Status status = CheckArguments(ys, xs, options.seeds);
  if (status.ok()) status = CheckPatterns(GraphOf(ys[0]), options.recompute);
  const Result<std::vector<Output>> dys = status.ok() ? SeedsFor(ys, options.seeds) : status;
  if (!dys.ok()) return std::vector(xs.size(), Output(dys.status()));

  Sizes sizes;
  const Backprop::Options sweep = {.phase = options.phase, .recompute = options.recompute};
  std::vector<Output> dxs = options.phase ? Backprop(ys, xs, sizes, sweep).Run(*dys)
                                          : InBothPhases(ys, *dys, xs, sizes, sweep);
  const NameScope scope(GraphOf(ys[0]), "gradients");
  for (size_t i = 0; i < xs.size(); ++i) {
    if (!GraphAccess::IsUnset(dxs[i])) continue;
    dxs[i] = options.zeros_if_unreached
                 ? ZerosLike(xs[i])
                 : Output(NotFound("Gradients: no gradient reaches '", xs[i].name(), "' from '",
                                   ys[0].name(), ys.size() == 1 ? "'" : "' or the other ys"));
  }
  return dxs;
}

}  // namespace weir
