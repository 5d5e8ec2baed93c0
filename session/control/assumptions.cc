#include "weir/session/control/assumptions.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "weir/core/errors.h"
#include "weir/graph/function.h"
#include "weir/graph/hints.h"
#include "weir/graph/order.h"

namespace weir {
namespace {

// The new graph lives only until it is copied, so each of its nodes stands for one of the user's:
// that with its name, or else the last from the same node of the model.
void SetSources(const Graph& fresh, const Node& record) {
  absl::flat_hash_map<std::string_view, const Node*> by_origin;
  for (const Node* node : record.graph->nodes()) by_origin[node->origin] = node;
  for (std::vector<Graph> pending = {fresh}; !pending.empty();) {
    GraphState& graph = *GraphAccess::State(pending.back());
    pending.pop_back();
    for (int id = 0; id < graph.size(); ++id) {
      Node& node = graph.node(id);
      node.source = record.graph->Find(node.name);
      if (node.source == nullptr)
        node.source = by_origin.emplace(node.origin, &record).first->second;
      for (const auto& [name, attr] : node.attrs) {
        if (const auto* one = std::get_if<FunctionPtr>(&attr)) pending.push_back((*one)->graph);
        if (const auto* list = std::get_if<std::vector<FunctionPtr>>(&attr)) {
          for (const FunctionPtr& function : *list) pending.push_back(function->graph);
        }
      }
    }
  }
}

// Imports the model again, and copies onto it the nodes that the user has added since `record`.
Result<Raised> Rebuild(const Request& request, const Node& record) {
  const auto& reimport = record.params.as<Reimport>();
  TensorNames fed_names;
  std::vector<const Node*> roots = request.targets;
  for (const Value& fetch : request.fetches) roots.push_back(fetch.node);
  for (const Value& feed : request.feeds) {
    roots.push_back(feed.node);
    fed_names.insert(feed.name());
  }
  WEIR_ASSIGN_OR_RETURN(const Graph graph, reimport.import(fed_names));
  SetSources(graph, record);

  GraphState& state = *GraphAccess::State(graph);
  const auto is_added = [&](const Node& node) { return node.id > record.id; };
  const Order order = PostOrder(roots, [&](const Node& node, std::vector<const Node*>& needed) {
    if (is_added(node)) InputsAndControls(node, needed);
  });
  absl::flat_hash_map<const Node*, const Node*> copies;
  for (const Node* node : order.nodes) {
    if (is_added(*node) && absl::StrContains("/" + node->name, absl::StrCat("/", kGradientScope))) {
      return InvalidArgument("the gradients were worked out for that value");
    }
    if (!is_added(*node)) {
      copies[node] = reimport.tensors.contains(node->name) ? state.Find(node->name) : nullptr;
      if (copies[node] != nullptr) continue;
      return InvalidArgument("the run names '", node->name, "', which is not one of its tensors");
    }
    Node copy = *node;
    copy.source = node;
    for (Value& input : copy.inputs) input.node = copies.at(input.node);
    for (const Node*& control : copy.controls) control = copies.at(control);
    copies[node] = &state.Add(std::move(copy));
  }

  Raised revised{graph, request};
  for (std::vector<Value>* values : {&revised.request.feeds, &revised.request.fetches}) {
    for (Value& value : *values) value.node = copies.at(value.node);
  }
  for (const Node*& target : revised.request.targets) target = copies.at(target);
  return revised;
}

}  // namespace

Status RecordAssumptions(const Graph& graph, std::vector<std::string> assumed, Reimport reimport) {
  if (assumed.empty() && reimport.resizable.empty()) return {};
  GraphState& state = *GraphAccess::State(graph);
  if (state.Find(kAssumptionsName))
    return InvalidArgument("the name '", kAssumptionsName, "' is reserved");
  std::ranges::sort(assumed);
  state.Add({.name = std::string(kAssumptionsName),
             .op_name = std::string(kNoOp.name),
             .attrs = {{std::string(kAssumedHint), std::move(assumed)}},
             .op = &kNoOp,
             .params = Params::Of(std::move(reimport)),
             .inferred = true});
  return {};
}

Result<std::optional<Raised>> Revise(const Request& request) {
  const Node* record =
      request.feeds.empty() ? nullptr : request.feeds[0].node->graph->Find(kAssumptionsName);
  if (record == nullptr) return std::nullopt;
  const auto names = AttrReader(record->attrs).Optional<std::vector<std::string>>(kAssumedHint, {});
  const auto assumed = std::ranges::find_if(request.feeds, [&](const Value& feed) {
    return std::ranges::count(names, feed.node->name) != 0;
  });
  const bool can = record->op == &kNoOp && !record->params.empty();
  const bool resized = can && std::ranges::any_of(request.feeds, [&](const Value& feed) {
                         return record->params.as<Reimport>().resizable.contains(feed.node->name);
                       });
  if (assumed == request.feeds.end() && !resized) return std::nullopt;

  Result<Raised> revised =
      can ? Rebuild(request, *record)
          : InvalidArgument(
                "this graph was saved or edited since. Freeze the model with it as an input");
  if (revised.ok()) return *std::move(revised);
  if (revised.status().code() != StatusCode::kInvalidArgument) return revised.status();
  // One that is only resizable can still be fed in the shape that it has.
  if (assumed == request.feeds.end()) return std::nullopt;
  return InvalidArgument("'", assumed->name(),
                         "' cannot be fed, as its value was built into the model's nodes, and ",
                         revised.status().message());
}

}  // namespace weir
