// The inside of a graph.

#ifndef WEIR_GRAPH_NODE_H_
#define WEIR_GRAPH_NODE_H_

#include <deque>
#include <memory>
#include <source_location>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "weir/core/os/fork_safety.h"
#include "weir/graph/graph.h"
#include "weir/graph/op_def.h"
#include "weir/graph/phase.h"

namespace weir {

// One output of a node. Unlike an Output, it keeps nothing alive.
struct Value {
  const Node* node = nullptr;
  int index = 0;

  // What is known of it: nothing, if its node could not be inferred.
  const Operand& operand() const;
  DType dtype() const { return operand().dtype; }
  const Shape& shape() const { return operand().shape; }
  const ConstantPtr& constant() const { return operand().constant; }

  std::string name() const;
  Output output() const;

  friend bool operator==(const Value&, const Value&) = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Value& value) {
    return Hash::combine(std::move(hash), value.node, value.index);
  }
};

// In a user's graph a node never changes once it has been added.
struct [[gnu::visibility("hidden")]] Node {
  GraphState* graph = nullptr;
  int id = 0;  // Its position in the graph.
  std::string name;
  std::string op_name;
  std::string device;  // As TensorFlow writes it, such as "/device:GPU:0". Empty for any.
  std::string origin;  // "train.cc:41", or the file that it was loaded from.
  Attrs attrs;
  std::vector<Value> inputs;
  std::vector<const Node*> controls;

  const OpDef* op = nullptr;  // Null if unsupported.
  Params params;
  bool inferred = false;
  std::vector<Operand> outputs;  // Empty unless inferred.

  // Why a loaded node can never run. That is an error only for a run that needs it.
  Status fault;
  // A loaded node's inputs as they were written, if one of them names no node.
  std::vector<std::string> dangling_inputs;

  // Not 0 for a node that was added while a branch or a loop's body was written. It has been copied
  // into a Function, so it is neither listed nor saved unless another node needs it.
  int body = 0;

  // In a graph that is being compiled, the user's node that this one stands for.
  const Node* source = nullptr;

  bool Is(std::string_view op_type) const { return op_name == op_type; }
  Output input(int i) const { return inputs[i].output(); }

  // "Conv2D 'block1/conv' (train.cc:41)".
  std::string Describe() const;
  Status Blame(const Status& status) const {
    return status.ok() ? status : status.WithContext(Describe());
  }
};

// Sets the node's params from its attributes.
Status ParseAttrs(Node& node);

// Sets the node's outputs from its inputs, which have been inferred.
Status InferOutputs(Node& node);

// The name in the store of what the node keeps there. See OpDef::resource.
std::string ResourceNameOf(std::string_view node, const Attrs& attrs);

// The input that an IfTraining node stands for.
Value InputInPhase(const Node& choice, Phase phase);

bool IsTrainingStep(const Node& node);

// What the scopes that are alive ask of a new node.
struct ScopeSettings {
  std::string prefix;
  std::string device;
  std::vector<const Node*> controls;
  Status error;
  int body = 0;
  int first_of_body = 0;  // The id from which on its writes and assertions are the function's own.
  std::string origin;     // If set, new nodes report this file, and not a builder's source line.

  // While a graph is compiled, new nodes take this node's name, device and source.
  const Node* replacing = nullptr;
};

class [[gnu::visibility("hidden")]] GraphState : public std::enable_shared_from_this<GraphState> {
 public:
  // Adds `node` under the name that it has. If that is taken, lookups still find the first.
  Node& Add(Node node);

  // Null if there is none.
  const Node* Find(std::string_view name) const;

  // `base`, with the suffix "_1", "_2" and so on if it is taken.
  std::string UniqueName(const std::string& base);

  std::vector<const Node*> nodes() const;
  int size() const;
  Node& node(int id);

  void NoteError(const Status& error);
  Status first_error() const;

  // The innermost last. Only the thread that builds the graph touches them.
  std::vector<ScopeSettings> scopes{1};

  // What a loaded file held beside its nodes, in the file format's encoding, to be saved again.
  std::string file_extras;

 private:
  mutable Mutex mutex_;
  std::deque<Node> nodes_;
  std::unordered_map<std::string_view, const Node*> by_name_;
  std::unordered_map<std::string, int> suffixes_;
  Status first_error_;
};

// Opens the public handles to the library.
struct [[gnu::visibility("hidden")]] GraphAccess {
  static const std::shared_ptr<GraphState>& State(const Graph& graph) { return graph.state_; }
  static Graph GraphOf(const Node& node);

  static Output MakeOutput(Value value);
  // The node is null unless output.ok().
  static Value ValueOf(const Output& output) { return {output.node_, output.index_}; }
  // Whether it is Output(), which has neither a value nor an error.
  static bool IsUnset(const Output& output) { return !output.ok() && output.error_.ok(); }

  // An Input is an Output, a tensor, or a tensor of numbers that have yet to take a dtype.
  static const Output* OutputOf(const Input& input) {
    return input.kind_ == Input::Kind::kOutput ? &input.output_ : nullptr;
  }
  static const Tensor& TensorOf(const Input& input) { return input.tensor_; }
  static bool IsNumbers(const Input& input) { return input.kind_ == Input::Kind::kNumbers; }
  static std::source_location Location(const Input& input) { return input.here_; }
  // `numbers` is bool, int64, uint64 or float64.
  static Input Numbers(Tensor numbers) {
    Input input(std::move(numbers));
    input.kind_ = Input::Kind::kNumbers;
    return input;
  }
};

// Splits "name:3" into the node's name and the index, which is 0 if there is none.
std::pair<std::string_view, int> SplitOutputName(std::string_view name);

}  // namespace weir

#endif  // WEIR_GRAPH_NODE_H_
