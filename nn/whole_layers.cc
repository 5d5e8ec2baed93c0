// The compiler's rules find the layers, in a twin of the graph. Each is then built from the graph's
// own values.

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/graph/order.h"
#include "weir/graph/variable_ops.h"
#include "weir/nn/retrofit.h"
#include "weir/ops/reshape.h"
#include "weir/ops/rewrites/stateful/rules.h"
#include "weir/session/compile/simplify.h"
#include "weir/session/session.h"

namespace weir::nn {
namespace {

constexpr std::string_view kWholeLayers[] = {"WeirGelu",   "WeirGeluTanh", "WeirLayerNorm",
                                             "_Attention", "_Rotary",      "_Swish"};
constexpr Rewrite kOwnRules[] = {RecogniseRotary};

// The others become placeholders: weights, lest a rule fold them, and what each plan decides anew.
bool HasTwin(const Node& node) {
  if (!node.inferred || node.op == nullptr || !node.fault.ok() || !node.controls.empty())
    return false;
  const Value value{&node};
  if (node.op == &kConstOp)
    return value.constant()->held() != nullptr &&
           (!kFloats.contains(value.dtype()) || value.shape().num_elements() == 1);
  const OpTraits& traits = node.op->traits;
  const bool chooses = node.op == &kIfTrainingOp || node.op == &kIdentityNOp ||
                       node.op == &kPlaceholderWithDefaultOp;
  return !node.inputs.empty() && !chooses && !traits.stateful && !traits.dynamic &&
         traits.writes == 0 && !AsksIfInitialized(node);
}

class Twin {
 public:
  explicit Twin(const Graph& graph)
      : graph_(graph), order_(PostOrder(GraphAccess::State(graph)->nodes()).nodes) {
    working_.rewrites = kOwnRules;
    for (const Node* node : order_) Copy(*node);
    for (const Node* end : EndsOf(*GraphAccess::State(graph))) Keep({end});
  }

  Status Transplant(Editor& editor) {
    const Session session(working_.graph, {.threads = 1});
    auto forwards = Recognise(working_, *SessionAccess::RuntimeOf(session));
    // A fault in the graph is an error only for a run that needs that node.
    if (!forwards.ok()) return IsTemporary(forwards.status()) ? forwards.status() : Status();
    const std::vector<const Node*> order = working_.Order();
    const absl::flat_hash_set<const Node*> live(order.begin(), order.end());
    for (const Node* node : order_) {
      for (int i = 0; i < std::ssize(node->outputs); ++i) {
        Value twin = twins_.at({node, i});
        while (forwards->contains(twin)) twin = forwards->at(twin);
        const bool is_new = live.contains(twin.node) && !originals_.contains(twin) &&
                            node->outputs.size() == 1 && node->op != twin.node->op;
        if (is_new && std::ranges::count(kWholeLayers, twin.node->op_name) != 0) {
          const PartOfLayer scope(*node, "whole");
          if (const Output layer = Original(twin); layer.ok())
            WEIR_RETURN_IF_ERROR(
                editor.Redefine(*node, EnsureShape(layer, node->outputs[0].shape)));
        }
        originals_[twin] = Value{node, i}.output();
      }
    }
    return {};
  }

 private:
  void Keep(Value value) {
    if (const auto twin = twins_.find(value); twin != twins_.end())
      working_.fetches.push_back(twin->second);
  }

  void Copy(const Node& node) {
    GraphState& state = *GraphAccess::State(working_.graph);
    if (HasTwin(node) &&
        std::ranges::all_of(node.inputs, [&](Value input) { return twins_.contains(input); })) {
      Node& copy = state.Add(node);
      copy.source = &node;
      copy.device.clear();
      for (Value& input : copy.inputs) input = twins_.at(input);
      for (int i = 0; i < std::ssize(node.outputs); ++i) twins_[{&node, i}] = {&copy, i};
      return;
    }
    for (const Value& input : node.inputs) Keep(input);
    for (int i = 0; const Operand& output : node.outputs) {
      twins_[{&node, i++}] = {&state.Add({.name = node.name,
                                          .op_name = std::string(kPlaceholderOp.name),
                                          .op = &kPlaceholderOp,
                                          .inferred = true,
                                          .outputs = {{output.dtype, output.shape}},
                                          .source = &node})};
    }
  }

  // Output() if it needs an op that only the compiler can use.
  Output Original(Value twin) {
    if (const auto known = originals_.find(twin); known != originals_.end()) return known->second;
    const Node& node = *twin.node;
    if (node.op != &kConstOp && node.op->gradient == nullptr && node.op->no_gradient.empty() &&
        kFloats.contains(twin.dtype()))
      return {};
    std::vector<Input> inputs;
    for (const Value& input : node.inputs) {
      Output original = Original(input);
      if (!original.ok()) return original;
      inputs.emplace_back(original);
    }
    return originals_[twin] = AllOutputs(AddNode(*node.op, inputs, node.attrs, {.graph = &graph_}),
                                         static_cast<int>(node.outputs.size()))[twin.index];
  }

  const Graph& graph_;
  const std::vector<const Node*> order_;
  WorkingGraph working_;
  absl::flat_hash_map<Value, Value> twins_;
  absl::flat_hash_map<Value, Output>
      originals_;  // For each twin, the last value so far that equals it.
};

}  // namespace

Result<Graph> WithWholeLayers(const Graph& graph) {
  WEIR_ASSIGN_OR_RETURN(Editor editor, Editor::Of(graph));
  WEIR_RETURN_IF_ERROR(Twin(editor.graph()).Transplant(editor));
  return editor.Finish();
}

}  // namespace weir::nn
