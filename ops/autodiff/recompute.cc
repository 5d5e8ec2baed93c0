#include "weir/ops/autodiff/recompute.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "weir/graph/builder.h"
#include "weir/graph/control_ops.h"
#include "weir/graph/hints.h"
#include "weir/graph/names.h"
#include "weir/graph/order.h"
#include "weir/ops/gradient_rules.h"

namespace weir {
namespace {

// `x` itself. The compiler neither merges its readers with those of `x`, nor runs them before
// `first` is known.
constexpr OpDef kAfterOp = {
    .name = "_After",
    .schema = {"x: T, first: U -> y: T", kAllDTypes, kAllValues},
    .infer = InferLikeInput,
    .traits = {.view = true},
    .decompose = [](const Node& node) { return std::vector{node.input(0)}; },
    .gradient = [](const Backward& op) { return std::vector{op.dy()}; }};

bool IsRepeatable(const Node& node) {
  const OpTraits& traits = node.op->traits;
  return !traits.stateful && !traits.dynamic && traits.writes == 0 && node.controls.empty();
}

}  // namespace

Recomputation::Recomputation(std::span<const std::string> patterns,
                             std::span<const Node* const> nodes,
                             const absl::flat_hash_set<const Node*>& written) {
  if (patterns.empty()) return;
  const auto is_written = [&](Value input) { return written.contains(input.node); };
  for (const Node* node : nodes) {
    const std::optional<std::string_view> scope = MatchedScope(patterns, node->name);
    if (!scope || !IsRepeatable(*node) || std::ranges::any_of(node->inputs, is_written)) continue;
    scopes_[node] = *scope;
    parts_[*scope].push_back(node);
  }
  const auto is_fed = [&](Value input) { return fed_.contains(input.node); };
  for (const Node* node : PostOrder(nodes).nodes) {
    if (node->op == &kPlaceholderOp || std::ranges::any_of(node->inputs, is_fed)) fed_.insert(node);
  }
}

const Node& Recomputation::StandInFor(const Node& node, const Output& gradient) {
  if (const auto scope = scopes_.find(&node); scope != scopes_.end())
    CopyPart(scope->second, gradient);
  return *copies_.try_emplace(&node, &node).first->second;
}

void Recomputation::CopyPart(std::string_view scope, const Output& gradient) {
  const auto part = parts_.extract(scope);
  if (!part) return;
  const NameScope named(GraphOf(gradient),
                        absl::StrCat(kGradientScope, LegalName(scope), "/again"));
  absl::flat_hash_map<Value, Output> values;
  for (const Node* node : part.mapped()) {
    std::vector<Input> inputs;
    for (const Value& input : node->inputs) {
      const auto [value, is_new] = values.try_emplace(input, input.output());
      if (is_new && fed_.contains(input.node) && kFloats.contains(input.dtype()))
        value->second = AddNode(kAfterOp, {input.output(), gradient});
      inputs.emplace_back(value->second);
    }
    Attrs attrs = node->attrs;
    attrs.erase(std::string(kOutputHint));
    const Node* copy = GraphAccess::ValueOf(AddNodeLike(*node, inputs, std::move(attrs))).node;
    if (copy == nullptr) return;  // The graph has noted the error.
    copies_[node] = copy;
    for (int i = 0; i < std::ssize(node->outputs); ++i) values[{node, i}] = Value{copy, i}.output();
  }
}

}  // namespace weir
