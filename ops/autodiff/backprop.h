// One sweep of reverse-mode differentiation. It does not recurse along the graph.

#ifndef WEIR_OPS_AUTODIFF_BACKPROP_H_
#define WEIR_OPS_AUTODIFF_BACKPROP_H_

#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "weir/graph/backward.h"
#include "weir/ops/autodiff/recompute.h"

namespace weir {

class Backprop final : private Differentiator {
 public:
  struct Options {
    // Without one, both sides of an IfTraining are followed, which serves only DependsOnPhase.
    std::optional<Phase> phase;
    // For a rule that differentiates nodes of its own making, which it added just after the xs. The
    // sweep looks at no older ones, and adds its own in the rule's scope.
    bool within_rule = false;
    std::span<const std::string> recompute;  // See GradientOptions.
  };

  // Finds the nodes that lie between the xs and the ys, which are inferred values of one graph.
  Backprop(std::span<const Output> ys, std::span<const Output> xs, Sizes& sizes,
           const Options& options);

  bool DependsOnPhase() const;

  // Given the gradient of each y, that of each x. In both lists Output() stands for zero.
  std::vector<Output> Run(std::span<const Output> dys) &&;

 private:
  Output ZerosLike(const Output& x) const override;
  Sizes& sizes() const override { return sizes_; }
  std::vector<Output> Differentiate(std::span<const Output> ys, std::span<const Output> dys,
                                    std::span<const Output> xs) const override;

  // Whether an input is differentiable, and counts in this phase.
  bool Follows(const Node& node, int input) const;

  // For an IdentityN of two ways to one value: the one to follow.
  std::optional<int> WayThrough(const Node& node) const;

  void FindWrites(std::span<const Output> dys);
  std::vector<Output> ApplyRuleAsRead(const Backward& op) const;

  void Receive(Value value, Output gradient);
  Output Total(Value value);
  void PassBack(const Node& node, Recomputation& recomputation);

  Sizes& sizes_;
  Options options_;
  std::vector<Value> ys_;
  std::vector<Value> xs_;
  std::vector<const Node*> between_;                       // Each after its inputs.
  absl::flat_hash_set<Value> varying_;                     // The xs, and what follows from them.
  absl::flat_hash_map<Value, std::vector<Output>> terms_;  // Of each gradient so far.
  absl::flat_hash_set<const Node*> written_;  // Variables whose writes the new nodes may see.
};

// A sweep for each phase that matters. It gives Output() for an x that no gradient reaches in
// either.
std::vector<Output> InBothPhases(std::span<const Output> ys, std::span<const Output> dys,
                                 std::span<const Output> xs, Sizes& sizes,
                                 Backprop::Options options = {});

}  // namespace weir

#endif  // WEIR_OPS_AUTODIFF_BACKPROP_H_
