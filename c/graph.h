// The C API shows a graph as it was written: calls are not inlined, handles are resources, and
// every node has its defaults. So it keeps operations of its own, each beside the engine's node.

#ifndef WEIR_C_GRAPH_H_
#define WEIR_C_GRAPH_H_

#include <functional>
#include <map>
#include <memory>
#include <shared_mutex>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "tensorflow/c/c_api.h"
#include "weir/core/os/fork_safety.h"
#include "weir/graph/import.h"
#include "weir/graph/node.h"
#include "weir/proto/graph.pb.h"

namespace weir::c_api {
class SharedGraph;
}

struct TF_Graph {
  TF_Graph();

  std::shared_ptr<weir::c_api::SharedGraph> shared;  // Sessions keep it too.
};

struct TF_Operation {
  // "MatMul 'dense/MatMul'" before the message.
  weir::Status Blame(const weir::Status& status) const;

  weir::Result<weir::proto::NodeDef> ToNodeDef() const;

  weir::c_api::SharedGraph* graph = nullptr;
  weir::NodeRecord record;                        // It shares its constants with `node`.
  const weir::proto::OpDef* signature = nullptr;  // Null for an op that has none.
  const weir::Node* node = nullptr;
  std::vector<TF_Output> inputs;
  std::vector<TF_Operation*> controls;
  std::vector<int> input_types;
  std::vector<int> output_types;

  // Only these change once it is in the graph, whose lock guards them.
  std::vector<weir::Shape> shapes;
  std::vector<TF_Input> consumers;
  std::vector<TF_Operation*> control_outputs;
};

namespace weir::c_api {

using Operations = std::vector<std::unique_ptr<TF_Operation>>;

inline Value ValueOf(TF_Output output) { return {output.oper->node, output.index}; }

// Whether the engine sees the variable or the list where TensorFlow has a scalar handle.
inline bool IsOpaque(int type) { return type == TF_RESOURCE || type == TF_VARIANT; }

// Callers hold `mutex`: shared for the const functions, and alone for the others.
class SharedGraph {
 public:
  // Changes the nodes that the engine gets, once their calls are inlined.
  using Edit = std::function<Result<std::vector<NodeRecord>>(std::vector<NodeRecord>)>;

  SharedGraph();

  const Graph& engine() const { return engine_; }
  const Operations& operations() const { return operations_; }

  // These three give null if there is none.
  TF_Operation* Find(std::string_view name) const;
  TF_Operation* Find(const Node* node) const;
  const proto::OpDef* FindSignature(std::string_view op) const;

  // Whether an operation has this name, or lies in a scope of this name.
  bool IsTaken(std::string_view name) const;

  // `base`, with the suffix "_1", "_2" and so on if it is taken or if `avoid` says so.
  std::string FreeName(
      const std::string& base,
      const std::function<bool(std::string_view)>& avoid = [](auto) { return false; }) const;

  // Whether the caller's pointer is one of this graph's operations, and has such an output.
  Status Check(const TF_Operation* operation) const;
  Status Check(TF_Output output) const;

  // Checks the nodes, whose inputs name each other or the graph's operations, and connects them.
  Result<Operations> Prepare(std::vector<proto::NodeDef> nodes) const;

  // Gives prepared operations to the engine, and then keeps them. An error changes nothing.
  Status Add(Operations operations, const Edit& edit = nullptr, std::string_view origin = {});

  // Keeps an operation that has its node already.
  TF_Operation* Keep(std::unique_ptr<TF_Operation> operation);

  Result<proto::GraphDef> ToGraphDef() const;

  // For a change that the caller cannot be told has failed. It takes the lock itself.
  void Spoil(const char* function) noexcept;
  Status fault() const;

  mutable ForkSafe<std::shared_mutex> mutex;
  proto::FunctionDefLibrary library;
  proto::VersionDef versions;

 private:
  Graph engine_;
  Operations operations_;
  std::map<std::string_view, TF_Operation*> by_name_;
  absl::flat_hash_map<const Node*, TF_Operation*> by_node_;
  const char* spoiled_by_ = nullptr;
};

// TensorFlow's rule for the name of a node or of a scope.
Status CheckName(std::string_view name);

}  // namespace weir::c_api

#endif  // WEIR_C_GRAPH_H_
