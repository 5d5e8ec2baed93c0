// The inside of MakeWorkingGraph. working_graph.cc has its work on plain nodes, and copy_calls.cc
// that on If, Case and While.

#ifndef WEIR_SESSION_COMPILE_GRAPH_COPIER_H_
#define WEIR_SESSION_COMPILE_GRAPH_COPIER_H_

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "weir/session/compile/versions.h"
#include "weir/session/compile/working_graph.h"
#include "weir/session/control/liveness.h"

namespace weir {

// Copies what is needed of the user's graph, or one call of a function.
class GraphCopier {
 public:
  explicit GraphCopier(const Liveness& liveness) : liveness_(liveness) {}

  Result<WorkingGraph> Make(const Request& request) &&;

 private:
  // What a function is given for one of the parameters that are live.
  struct Argument {
    int position;
    Operand type;
    std::optional<int> variable;  // The caller's, if the function may read and write it.
  };

  // A function whose nodes have been copied, or else why that failed.
  using Callee = Result<std::unique_ptr<GraphCopier>>;

  // A call as it is copied, with only what is needed of it.
  struct CopiedCall {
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

  Status VisitCall(const Node& source, const Liveness::Call& call);
  Status VisitTap(const Node& source);
  std::vector<Argument> ArgumentsOf(const Node& source, const Liveness::Call& call) const;
  Callee Enter(const Function& function, const Liveness& liveness,
               std::span<const Argument> arguments) const;
  Result<CopiedCall> CopyBranches(const Node& source, const Liveness::Call& call);
  Result<CopiedCall> CopyLoop(const Node& source, const Liveness::Call& call);
  Result<std::vector<Value>> AddCall(const Node& source, const CopiedCall& copied,
                                     std::vector<Value> inputs);
  Result<std::vector<Value>> Splice(const Function& branch, std::span<const Value> arguments);

  // These are for the copier of a function.
  Result<Value> ResultFor(Value value) const;
  Result<Value> ResultFor(const Node& owner, int function, const Tap::Path& path);
  Value LatestOf(int argument) const;
  bool Writes(int argument) const { return LatestOf(argument) != working_.feeds[argument]; }
  FunctionPtr Close(const Function& source, std::vector<Value> results);

  const Liveness& liveness_;
  WorkingGraph working_;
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

#endif  // WEIR_SESSION_COMPILE_GRAPH_COPIER_H_
