// What a request needs of a graph, and of the functions in it.

#ifndef WEIR_SESSION_CONTROL_LIVENESS_H_
#define WEIR_SESSION_CONTROL_LIVENESS_H_

#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "weir/graph/control_ops.h"
#include "weir/session/control/request.h"

namespace weir {

// A function is needed result by result, so a loop carries only the state that somebody reads,
// and a branch that a constant rules out may hold anything.
class Liveness {
 public:
  // Of an If, a Case or a While.
  struct Call {
    std::vector<std::unique_ptr<Liveness>> functions;  // Null for a branch that is ruled out.
    std::set<int> arguments;
    std::set<int> outputs;  // For a loop, the arguments and perhaps some of its records.
    std::set<Tap::Path> taps;
    std::optional<int> chosen;  // The branch, if the selector is a constant.
  };

  // It is for training if it needs a TrainingStep, if only in a branch that may be taken.
  static std::unique_ptr<Liveness> Of(const Request& request);

  Phase phase() const { return phase_; }

  // The one input that the node stands for in this request, if it offers a choice.
  std::optional<Value> ChoiceOf(const Node& node) const;

  // Null for any other node.
  const Call* CallOf(const Node& node) const;

  // Appends the nodes that a needed node needs.
  void Needs(const Node& node, std::vector<const Node*>& needed) const;

  // What is needed for its own sake. In a function that includes the nodes that are tapped.
  const std::vector<const Node*>& roots() const { return roots_; }

  // Appends the needed nodes whose ops are unsupported, with those in functions.
  void FindUnsupported(std::vector<const Node*>& unsupported) const;

 private:
  // An output of a node, or with kWhole the node for its own sake, or with kRun only its effects.
  struct Need {
    static constexpr int kWhole = -1;
    static constexpr int kRun = -2;

    Liveness* liveness;
    const Node* node;
    int output;
  };
  using Agenda = std::vector<Need>;

  explicit Liveness(Phase phase) : phase_(phase) {}
  static std::unique_ptr<Liveness> InPhase(const Request& request, Phase phase);

  bool Trains() const;
  template <typename Visit>
  void ForEachNeed(const Node& node, const Visit& visit) const;
  bool IsFed(const Node* node, int output) const;
  void AddRoot(const Node* node, int output, Agenda& agenda);
  void Meet(const Node& node, int output, Agenda& agenda);
  void OpenCall(const Node& node, const Control& control, Agenda& agenda);
  void NeedOutput(const Node& node, int output, Agenda& agenda);
  void NeedArgument(const Node& node, int argument, Agenda& agenda);
  void NeedTap(const Node& node, const Tap::Path& path, Agenda& agenda);
  ConstantPtr ConstantBehind(Value value) const;

  const Phase phase_;
  Fed fed_;
  absl::flat_hash_set<const Node*> bypassed_;  // No control edge makes one of these needed.
  std::vector<std::string_view>
      shortcuts_;  // The hints that make an IdentityN give its second input.

  // For a function: where it is called from.
  Liveness* outer_ = nullptr;
  const Node* owner_ = nullptr;
  absl::flat_hash_map<const Node*, int> parameters_;

  std::vector<const Node*> roots_;
  std::vector<const Node*> nodes_;
  absl::flat_hash_set<const Node*> met_;
  absl::node_hash_map<const Node*, Call> calls_;
};

// The value that a step of a tap's path names. Its node is null if there is none.
Value Tapped(const Control& control, const Tap::Step& step);

}  // namespace weir

#endif  // WEIR_SESSION_CONTROL_LIVENESS_H_
