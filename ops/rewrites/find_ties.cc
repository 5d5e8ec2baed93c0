// A tie is a value that lies exactly where a later op changes its answer, as 2.5 does for Round.
// The least change in rounding moves it, and the answer then changes by a whole step.
//
// Only exact arithmetic makes ties on purpose. A sum of many products with trained weights is
// rounded in an order that nobody has promised, so the search ends there. That leaves an ordinary
// model all its speed, though it ends in a cast.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <initializer_list>
#include <ranges>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "weir/graph/control_ops.h"
#include "weir/graph/halves.h"
#include "weir/graph/variable_ops.h"
#include "weir/ops/rewrites/find_ties.h"
#include "weir/ops/rewrites/match.h"

namespace weir {
namespace {

using Nodes = std::span<const Node* const>;

enum class Nature : uint8_t {
  kFixed,    // It follows from constants and variables alone.
  kExact,    // For all that is known, nothing on the way to it was rounded.
  kRounded,  // It comes from a sum that was.
};

bool IsOneOf(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::count(ops, node.op_name) != 0;
}

bool HoldsFloats(DType dtype) { return kFloats.contains(dtype) || dtype == kVariant; }

auto FloatInputs(const Node& node) {
  return std::views::filter(node.inputs, [&node](const Value& input) {
    return HoldsFloats(input.dtype()) && !node.op->traits.shape_only;
  });
}

bool IsProduct(const Node& node) {
  return node.op_name.starts_with("Conv") || node.op_name.starts_with("DepthwiseConv") ||
         node.op_name.starts_with("BatchMatMul") || IsOneOf(node, {"Einsum", "MatMul"});
}

bool GivesWholeSteps(const Node& node) {
  return IsOneOf(node, {"Ceil", "Floor", "FloorDiv", "FloorMod", "Mod", "Rint", "Round",
                        "TruncateDiv", "TruncateMod"});
}

bool Rounds(const Node& node) {
  if (node.inputs.empty() || !kFloats.contains(node.inputs[0].dtype())) return false;
  if (!node.Is("Cast")) return GivesWholeSteps(node);
  if (ReturnsToHalves(node)) return false;
  const DType from = node.inputs[0].dtype(), to = node.outputs[0].dtype;
  return !kFloats.contains(to) || (to != from && SizeOf(to) <= SizeOf(from));
}

// Whether it turns floats into truths, signs or positions, which rounding could change.
bool Compares(const Node& node) {
  if (node.inputs.empty() || !kFloats.contains(node.inputs[0].dtype())) return false;
  if (IsOneOf(node, {"IsFinite", "IsInf", "IsNan"})) return false;
  return node.Is("Sign") || (!node.op->traits.shape_only &&
                             !std::ranges::all_of(node.outputs, HoldsFloats, &Operand::dtype));
}

// Whether the node rounds or compares, or calls a function that does.
bool Decides(const Node* node) {
  const Control* control = ControlOf(*node);
  if (control == nullptr) return Rounds(*node) || Compares(*node);
  return std::ranges::any_of(control->functions, [](const FunctionPtr& function) {
    const Result<std::vector<const Node*>> nodes = NodesOf(*function);
    return nodes.ok() && std::ranges::any_of(*nodes, Decides);
  });
}

// Counts those in which the last 8 bits of the significand are in use.
template <typename T, typename Bits>
int64_t CountLong(const Tensor& numbers) {
  const std::span all(static_cast<const T*>(numbers.data()), numbers.num_elements());
  return std::ranges::count_if(all, [](T x) { return (std::bit_cast<Bits>(x) & 0xff) != 0; });
}

// Whether sums of products with these weights are bound to be rounded.
bool AreTrained(Value weights) {
  if (kHalves.contains(weights.dtype())) return true;  // Each result is rounded to as few bits.
  while (weights.node->op->traits.view ||
         IsOneOf(*weights.node,
                 {"Identity", "PlaceholderWithDefault", "ReadVariableOp", "Transpose"})) {
    weights = weights.node->inputs[weights.index];
  }
  const Node* source = weights.node->source;
  if (!weights.constant()) return source != nullptr && IsVariable(*source);
  const Result<std::shared_ptr<const Tensor>> loaded = weights.constant()->Load();
  if (!loaded.ok() || weights.shape().rank() == 0) return false;
  const Tensor& numbers = **loaded;
  const auto count =
      numbers.dtype() == kFloat32 ? CountLong<float, uint32_t> : CountLong<double, uint64_t>;
  // With no more than that, each sum may have just one, and so a result that is well defined.
  return count(numbers) > std::ranges::max(numbers.shape());
}

// Searches a graph, or one function.
class Search {
 public:
  Search(Nodes order, std::vector<const Node*>& found) : order_(order), found_(found) {}

  // The ties of `results` matter to a caller. Returns whether those of any placeholder do.
  bool Run(std::span<const Value> results) {
    if (results.empty() && std::ranges::none_of(order_, Decides)) return false;
    for (const Node* node : order_) natures_.emplace(node, NatureOf(*node));
    for (const Value& result : results) {
      if (HoldsFloats(result.dtype())) matters_.insert(result.node);
    }
    bool reaches_placeholder = false;
    for (const Node* node : std::views::reverse(order_)) {
      const bool matters = matters_.contains(node);
      reaches_placeholder |= matters && node->op == &kPlaceholderOp;
      const Control* control = ControlOf(*node);
      if (matters && control == nullptr) found_.push_back(node);
      const bool all = control != nullptr ? SearchFunctions(*node, matters)
                                          : Rounds(*node) || (matters && PassesTiesOn(*node));
      if (!all && (control != nullptr || !Compares(*node))) continue;
      for (const Value& input : FloatInputs(*node)) {
        if (all || Of(input) != Nature::kRounded) matters_.insert(input.node);
      }
    }
    return reaches_placeholder;
  }

 private:
  Nature Of(Value value) const { return natures_.at(value.node); }

  int CountInputs(const Node& node, Nature nature) const {
    return static_cast<int>(
        std::ranges::count(FloatInputs(node), nature, [&](Value input) { return Of(input); }));
  }

  Nature NatureOf(const Node& node) const {
    const auto is_fixed = [&](Value input) { return Of(input) == Nature::kFixed; };
    if (node.op == &kPlaceholderOp) {
      return node.source != nullptr && IsVariable(*node.source) ? Nature::kFixed : Nature::kExact;
    }
    if (GivesWholeSteps(node) || node.op->traits.stateful || ControlOf(node)) return Nature::kExact;
    if (std::ranges::all_of(node.inputs, is_fixed)) return Nature::kFixed;
    // Another op may only pick or move elements, so that some of its results are still exact.
    const bool mixes =
        IsProduct(node) || IsOneOf(node, {"Add", "AddN", "AddV2", "Mul", "RealDiv", "Sub"});
    if (CountInputs(node, Nature::kRounded) > 0 &&
        (mixes || CountInputs(node, Nature::kExact) == 0)) {
      return Nature::kRounded;
    }
    const auto is_trained = [&](Value input) { return is_fixed(input) && AreTrained(input); };
    return IsProduct(node) && std::ranges::any_of(FloatInputs(node), is_trained) ? Nature::kRounded
                                                                                 : Nature::kExact;
  }

  // The layer right before a rounding is kept as it was written, whatever its weights.
  bool PassesTiesOn(const Node& node) const {
    if (Of({&node}) != Nature::kRounded) return true;
    return !IsProduct(node) &&
           CountInputs(node, Nature::kRounded) + CountInputs(node, Nature::kExact) == 1;
  }

  // Returns whether the ties of the arguments matter.
  bool SearchFunctions(const Node& call, bool results_matter) {
    const Control& control = *ControlOf(call);
    // A loop's body also makes the arguments of the next iteration.
    const bool matter = results_matter || (control.is_loop() && Decides(&call));
    bool arguments_matter = false;
    for (const FunctionPtr& function : control.functions) {
      const Result<std::vector<const Node*>> order = NodesOf(*function);
      if (!order.ok()) continue;
      arguments_matter |=
          Search(*order, found_).Run(matter ? function->results : std::span<const Value>());
    }
    return arguments_matter;
  }

  Nodes order_;
  std::vector<const Node*>& found_;
  absl::flat_hash_map<const Node*, Nature> natures_;
  absl::flat_hash_set<const Node*> matters_;
};

}  // namespace

std::vector<const Node*> FindTies(std::span<const Node* const> order) {
  std::vector<const Node*> found;
  Search(order, found).Run({});
  return found;
}

}  // namespace weir
