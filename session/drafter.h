// The inside of MakeDraft. draft.cc has its work on plain nodes, and draft_calls.cc that on If,
// Case and While.

#ifndef WEIR_SESSION_DRAFTER_H_
#define WEIR_SESSION_DRAFTER_H_

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "weir/session/demand.h"
#include "weir/session/draft.h"
#include "weir/session/versions.h"

namespace weir {

// Drafts the user's graph, or one call of a function.
class Drafter {
 public:
  explicit Drafter(const Demand& demand) : demand_(demand) {}

  Result<Draft> Make(const Request& request) &&;

 private:
  // What a function is given for one of the parameters that are demanded.
  struct Argument {
    int position;
    Operand type;
    std::optional<int> variable;  // The caller's, if the function may read and write it.
  };

  // A function whose nodes have been drafted, or else why that failed.
  using Callee = Result<std::unique_ptr<Drafter>>;

  // A call as it is drafted, with only what is demanded of it.
  struct DraftedCall {
    std::vector<Argument> arguments;
    std::vector<FunctionPtr> functions;
    std::vector<int> written;  // For each variable that it writes, the first argument that is it.
    bool stateful = false;
  };

  Status VisitAll();
  Status Visit(const Node& source);

  // The variable that `value` stands for, if any.
  std::optional<int> Referent(Value value) const;

  // What `reader` finds when it reads `value`.
  Value CopyOf(Value value, const Node& reader) const;

  void Keep(const Node* node);
  Node& Add(const Node& source, const OpDef& op);
  Node& AddPlaceholder(const Node& source, const Operand& type);
  void Chain(Node& copy);
  Status AddFeed(Value value);
  bool IsAlias(const Node& source, int variable) const;
  Status AddVariable(const Node& source);
  Status Refer(const Node& source, int variable);
  Status AskIfInitialized(const Node& source, int variable);
  Status Forward(const Node& source, Value value);
  Status Copy(const Node& source);
  Status Write(const Node& source, Node& copy, int position);
  void AddVersion(const Node& source, int variable, Value value);

  Status VisitCall(const Node& source, const Demand::Call& call);
  Status VisitTap(const Node& source);
  std::vector<Argument> ArgumentsOf(const Node& source, const Demand::Call& call) const;
  Callee Enter(const Function& function, const Demand& demand,
               std::span<const Argument> arguments) const;
  Result<DraftedCall> DraftBranches(const Node& source, const Demand::Call& call);
  Result<DraftedCall> DraftLoop(const Node& source, const Demand::Call& call);
  Result<std::vector<Value>> AddCall(const Node& source, const DraftedCall& drafted,
                                     std::vector<Value> inputs);
  Result<std::vector<Value>> Splice(const Function& branch, std::span<const Value> arguments);

  // These are for the drafter of a function.
  Result<Value> ResultFor(Value value) const;
  Result<Value> ResultFor(const Node& owner, int function, const Tap::Path& path);
  Value LatestOf(int argument) const;
  bool Writes(int argument) const { return LatestOf(argument) != draft_.feeds[argument]; }
  FunctionPtr Close(const Function& source, std::vector<Value> results);

  const Demand& demand_;
  Draft draft_;
  bool in_function_ = false;
  absl::flat_hash_map<Value, Value> fed_;
  absl::flat_hash_map<const Node*, const Node*> copies_;
  // For the nodes that have no one copy, such as calls.
  absl::flat_hash_map<const Node*, std::map<int, Value>> outputs_;
  std::map<std::pair<const Node*, Tap::Path>, Value> taps_;

  absl::flat_hash_map<std::string, int> variables_;  // By their names in the store.
  absl::flat_hash_map<Value, int> referents_;
  absl::flat_hash_map<Value, int> parameter_variables_;  // In a function, by their `before`.
  std::vector<std::vector<Value>> histories_;            // By variable, and then by version.
  Versions versions_;
};

}  // namespace weir

#endif  // WEIR_SESSION_DRAFTER_H_
