#include "weir/nn/find_weights.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "weir/core/errors.h"
#include "weir/graph/control_ops.h"
#include "weir/graph/function.h"
#include "weir/graph/names.h"
#include "weir/graph/order.h"
#include "weir/graph/variable_ops.h"
#include "weir/ops/fused/recurrence.h"

namespace weir::nn {
namespace {

using NodeSet = absl::flat_hash_set<const Node*>;

bool IsAmong(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::count(ops, node.op_name) != 0;
}

bool IsLookUp(const Node& node) { return IsAmong(node, {"Gather", "GatherV2", "ResourceGather"}); }

// Whether the elements of that input come out as they are, or in another dtype.
bool Moves(const Node& node, int input) {
  const bool of_first =
      node.op->traits.view || IsLookUp(node) ||
      IsAmong(node, {"Identity", "ReadVariableOp", "Cast", "Transpose", "BroadcastTo", "Tile"});
  return (of_first && input == 0) ||
         node.op->moved_inputs.contains(input, static_cast<int>(node.inputs.size()));
}

// Of batch norm in pieces, that leaves out the mean, which is subtracted, and the variance.
bool PassesWeights(const Node& node, int input) {
  return Moves(node, input) || IsAmong(node, {"Add", "AddV2", "Mul", "MatMul"}) ||
         (input == 0 && IsAmong(node, {"Sub", "RealDiv"}));
}

enum class Role : uint8_t { kNone, kKernel, kOther };

Role RoleOfInput(const Node& node, int input) {
  if (IsAmong(node, {"MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3", "Einsum"}))
    return Role::kKernel;
  if (IsAmong(node, {"Conv2D", "Conv3D", "DepthwiseConv2dNative", "Conv2DBackpropInput",
                     "Conv3DBackpropInputV2"}))
    return input == 1 ? Role::kKernel : Role::kNone;
  bool weighs =
      IsAmong(node, {"Add", "AddV2", "AddN", "BiasAdd", "Mul", "ConcatV2", "WeirLayerNorm"}) ||
      (IsLookUp(node) && input == 0);
  if (node.op_name.starts_with("FusedBatchNorm")) weighs = input == 1 || input == 2;
  if (IsAmong(node, {"WeirRnn", "WeirGru", "WeirLstm"})) {
    weighs = input == RecurrenceInputs::kWeights || input == RecurrenceInputs::kExtra ||
             (input == RecurrenceInputs::kOwn && node.Is("WeirGru"));
  }
  if (const Control* control = ControlOf(node))
    weighs = !control->is_loop() || PassesThrough(control->body(), input);
  return weighs ? Role::kOther : Role::kNone;
}

bool IsProduct(const Node& node) { return RoleOfInput(node, 1) == Role::kKernel; }

// PyTorch's exporter writes vectors that are equal, as those of fresh norms are, as one that has
// several names.
bool IsNamedCopy(const Node& node) {
  return node.Is("Identity") && node.origin.starts_with("Identity '") &&
         Unnamed({&node}).node->op == &kConstOp && node.outputs[0].shape.rank() == 1;
}

class WeightFinder {
 public:
  explicit WeightFinder(const Graph& graph)
      : nodes_(PostOrder(GraphAccess::State(graph)->nodes()).nodes) {
    std::erase_if(nodes_, [](const Node* node) {
      return !node->inferred || node->op == nullptr || node->body != 0;
    });
    for (const Node* node : nodes_) {
      if (node->Is("_Rotary"))
        MarkBack({node->inputs[1].node, node->inputs[2].node}, angles_, Moves);
      if (node->Is("Softmax"))
        MarkBack({node->inputs[0].node}, scores_, [](const Node& step, int input) {
          return step.op->traits.elementwise || Moves(step, input);
        });
    }
  }

  std::vector<FoundWeight> Find() && {
    for (const Node* node : nodes_) {
      Classify(*node);
      for (int i = 0; signals_.contains(node) && i < std::ssize(node->inputs); ++i) {
        const Role role = RoleOfInput(*node, i);
        const Node* operand = node->inputs[i].node;
        if (role != Role::kNone && !signals_.contains(operand))
          Trace({node, i, role == Role::kKernel && fixed_.contains(operand)});
      }
    }
    for (const Node* node : nodes_) {
      if (IsVariable(*node) && InfoOf(*node).trainable && kFloats.contains(node->outputs[0].dtype))
        EntryFor(*node, {node});
    }
    return std::move(found_);
  }

 private:
  static void MarkBack(std::vector<const Node*> pending, NodeSet& marked,
                       bool (*passes)(const Node&, int)) {
    while (!pending.empty()) {
      const Node& node = *pending.back();
      pending.pop_back();
      if (node.op == nullptr || !marked.insert(&node).second) continue;
      for (int i = 0; i < std::ssize(node.inputs); ++i) {
        if (passes(node, i)) pending.push_back(node.inputs[i].node);
      }
    }
  }

  void Classify(const Node& node) {
    const auto any_input = [&](const auto& test) {
      return std::ranges::any_of(node.inputs, test, &Value::node);
    };
    const DType dtype = node.outputs.empty() ? kUnknownDType : node.outputs[0].dtype;
    if (node.op != &kPlaceholderOp && !node.op->traits.stateful &&
        !any_input([&](const Node* input) { return !fixed_.contains(input); })) {
      fixed_.insert(&node);
      const Node* largest =
          node.op == &kConstOp && kByteIntegers.contains(dtype) && node.outputs[0].shape.rank() >= 2
              ? &node
              : nullptr;
      for (const Value& input : node.inputs) {
        const auto own = integers_.find(input.node);
        if (own != integers_.end() &&
            (largest == nullptr ||
             Value{own->second}.shape().num_elements() > Value{largest}.shape().num_elements()))
          largest = own->second;
      }
      if (largest != nullptr && !node.op->traits.shape_only) integers_[&node] = largest;
      return;
    }
    const bool embeds =
        node.Is("OneHot") ||
        (IsLookUp(node) && fixed_.contains(node.inputs[0].node) && !angles_.contains(&node));
    const bool begins = (node.op == &kPlaceholderOp || embeds) &&
                        (kFloats.contains(dtype) || kByteIntegers.contains(dtype));
    if (begins || (!node.op->traits.shape_only &&
                   any_input([&](const Node* input) { return signals_.contains(input); })))
      signals_.insert(&node);
  }

  FoundWeight& EntryFor(const Node& source, Value value) {
    const auto [entry, added] = positions_.emplace(&source, found_.size());
    if (added) found_.push_back({&source, value, kByteIntegers.contains(source.outputs[0].dtype)});
    return found_[entry->second];
  }

  bool IsWeight(const Node& constant, const WeightUse& use) const {
    const Shape& shape = constant.outputs[0].shape;
    const auto gives = [&](bool (*kind)(const Node&)) {
      return std::ranges::any_of(use.layer->inputs,
                                 [&](Value input) { return kind(*Unnamed(input).node); });
    };
    if (shape.num_elements() < 2)
      return shape.num_elements() == 1 && shape.rank() > 0 &&
             (use.is_kernel || (!use.layer->Is("Mul") && gives(IsProduct)));
    const bool is_mask = scores_.contains(use.layer) && !use.is_kernel &&
                         shape.rank() - std::ranges::count(shape, 1) >= 2;
    const bool rescales = gives([](const Node& node) { return node.Is("_DynamicQuantize"); });
    return !is_mask && !rescales &&
           LayerNameOf(constant) == constant.name;  // Or else an importer made it.
  }

  void Trace(const WeightUse& use) {
    if (const auto integers = integers_.find(use.operand().node); integers != integers_.end()) {
      return EntryFor(*integers->second, use.operand()).uses.push_back(use);
    }
    std::vector<Value> pending = {use.operand()};
    NodeSet seen;
    while (!pending.empty()) {
      const Value value = pending.back();
      const Node& node = *value.node;
      pending.pop_back();
      if (!kFloats.contains(value.dtype()) || node.op == nullptr || !seen.insert(&node).second)
        continue;
      const bool is_constant = node.op == &kConstOp || IsNamedCopy(node);
      if (IsVariable(node) || (is_constant && IsWeight(node, use)))
        EntryFor(node, value).uses.push_back(use);
      for (int i = static_cast<int>(node.inputs.size()) - 1; i >= 0 && !is_constant; --i) {
        if (PassesWeights(node, i)) pending.push_back(node.inputs[i]);
      }
    }
  }

  std::vector<const Node*> nodes_;
  NodeSet fixed_;    // They follow from constants and variables alone.
  NodeSet signals_;  // They follow from what the model is given, and not only from its shape.
  NodeSet angles_;
  NodeSet scores_;
  absl::flat_hash_map<const Node*, const Node*> integers_;  // That a fixed node is widened from.
  absl::flat_hash_map<const Node*, size_t> positions_;
  std::vector<FoundWeight> found_;
};

}  // namespace

std::vector<FoundWeight> FindWeights(const Graph& graph) { return WeightFinder(graph).Find(); }

Result<std::vector<FoundWeight>> SelectWeights(
    const Graph& graph, const Selection& selection, std::string_view kind,
    const std::function<bool(const FoundWeight&, const WeightUse&)>& eligible) {
  std::vector<FoundWeight> weights = FindWeights(graph);
  for (FoundWeight& weight : weights) {
    if (weight.uses.empty()) weight.uses.push_back({weight.source, 0, false});
    std::erase_if(weight.uses, [&](const WeightUse& use) { return !eligible(weight, use); });
  }
  std::erase_if(weights, [](const FoundWeight& weight) { return weight.uses.empty(); });
  const auto selects = [](std::span<const std::string> patterns, const FoundWeight& weight,
                          const WeightUse& use) {
    return MatchedScope(patterns, weight.source->name) || MatchedScope(patterns, use.layer->name);
  };
  const auto has = [&](std::span<const std::string> patterns, const FoundWeight& weight) {
    return std::ranges::any_of(
        weight.uses, [&](const WeightUse& use) { return selects(patterns, weight, use); });
  };
  if (weights.empty()) return InvalidArgument("the graph has no ", kind);
  for (const auto* patterns : {&selection.patterns, &selection.except}) {
    for (const std::string& pattern : *patterns) {
      if (std::ranges::any_of(
              weights, [&](const FoundWeight& weight) { return has({&pattern, 1}, weight); }))
        continue;
      return NotFound("the pattern '", pattern, "' matches no ", kind, ". One is '",
                      LayerNameOf(*weights[0].uses[0].layer), "', and nn::Weights lists them all.");
    }
  }
  std::erase_if(weights, [&](const FoundWeight& weight) {
    return !has(selection.patterns, weight) || has(selection.except, weight);
  });
  if (weights.empty()) return InvalidArgument("the patterns leave no ", kind);
  for (FoundWeight& weight : weights)
    std::erase_if(weight.uses,
                  [&](const WeightUse& use) { return !selects(selection.patterns, weight, use); });
  return weights;
}

}  // namespace weir::nn
