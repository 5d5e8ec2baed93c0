#include "weir/graph/graph.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "weir/core/errors.h"
#include "weir/graph/hints.h"
#include "weir/graph/node.h"
#include "weir/graph/variable_ops.h"

namespace weir {
namespace {

// The fewest characters to insert, delete or replace to turn `a` into `b`.
size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t best = std::min({diagonal + (letter != b[j - 1]), row[j] + 1, row[j - 1] + 1});
      diagonal = std::exchange(row[j], best);
    }
  }
  return row.back();
}

// The node whose name is a slip of the keys away from `name`, or is `name` inside a scope.
const Node* Nearest(const GraphState& graph, std::string_view name) {
  const std::string scoped = absl::StrCat("/", name);
  const Node* nearest = nullptr;
  size_t least = std::min<size_t>(name.size() / 3, 4) + 1;
  for (const Node* node : graph.nodes()) {
    const size_t distance = node->name.ends_with(scoped) || absl::EqualsIgnoreCase(node->name, name)
                                ? 0
                                : EditDistance(name, node->name);
    if (distance < least) std::tie(nearest, least) = std::pair(node, distance);
  }
  return nearest;
}

std::vector<Output> DeclaredOutputs(std::span<const Node* const> nodes) {
  std::multimap<int64_t, Output> by_position;
  for (const Node* node : nodes) {
    const auto position = AttrReader(node->attrs).Optional<int64_t>(kOutputHint, -1);
    if (position >= 0) by_position.emplace(position, Value{node}.output());
  }
  const auto outputs = std::views::values(by_position);
  return {outputs.begin(), outputs.end()};
}

std::string ListNames(std::string_view heading, const std::vector<Output>& outputs) {
  constexpr size_t kMostShown = 10;
  if (outputs.empty()) return "";
  const auto format = [](std::string* out, const Output& output) { *out += output.name(); };
  const auto shown = std::span(outputs).first(std::min(outputs.size(), kMostShown));
  return absl::StrCat(" The graph's ", heading, " are: ", absl::StrJoin(shown, ", ", format),
                      outputs.size() > kMostShown ? ", ..." : ".");
}

}  // namespace

Status Output::status() const {
  return ok() || !error_.ok() ? error_ : InvalidArgument("an Output was never given a value");
}

DType Output::dtype() const { return ok() ? Value{node_, index_}.dtype() : kUnknownDType; }

Shape Output::shape() const { return ok() ? Value{node_, index_}.shape() : Shape::UnknownRank(); }

std::string Output::name() const { return ok() ? Value{node_, index_}.name() : ""; }

Graph::Graph() : state_(std::make_shared<GraphState>()) {}

Output Graph::Find(std::string_view name) const {
  // A model's own name for a tensor may have a colon in it.
  if (const Node* whole = state_->Find(name)) return Value{whole}.output();
  const auto [node_name, index] = SplitOutputName(name);
  const Node* node = state_->Find(node_name);
  if (node == nullptr) {
    std::string message = absl::StrCat("No tensor '", name, "'.");
    if (const Node* near = Nearest(*state_, node_name)) {
      absl::StrAppend(&message, " Did you mean '", near->name, "'?");
    }
    absl::StrAppend(&message, ListNames("inputs", inputs()), ListNames("outputs", outputs()));
    if (const Status error = status(); !error.ok()) {
      absl::StrAppend(&message, " Building the graph failed at ", error.message());
    }
    return Output(NotFound(message));
  }
  if (node->inferred && index > 0 && index >= std::ssize(node->outputs)) {
    return Output(NotFound("No tensor '", name, "': ", node->Describe(), " has ",
                           Counted(node->outputs.size(), "output")));
  }
  return Value{node, index}.output();
}

std::vector<Output> Graph::inputs() const {
  std::vector<Output> inputs;
  for (const Node* node : state_->nodes()) {
    if (node->op == &kPlaceholderOp && node->body == 0) inputs.push_back(Value{node}.output());
  }
  return inputs;
}

std::vector<Output> Graph::outputs() const {
  const std::vector<const Node*> nodes = state_->nodes();
  if (std::vector<Output> declared = DeclaredOutputs(nodes); !declared.empty()) return declared;
  std::vector<bool> read(nodes.size());
  for (const Node* node : nodes) {
    for (const Value& input : node->inputs) read[input.node->id] = true;
    for (const Node* control : node->controls) read[control->id] = true;
    if (node->op != nullptr && node->op->traits.writes != 0) read[node->id] = true;
    if (!IsVariable(*node) || !node->inferred) continue;
    const Node* initial_value = state_->Find(SplitOutputName(InfoOf(*node).initial_value).first);
    if (initial_value != nullptr && initial_value->id < std::ssize(read))
      read[initial_value->id] = true;
  }
  std::vector<Output> outputs;
  for (const Node* node : nodes) {
    if (read[node->id] || node->inputs.empty() || node->body != 0) continue;
    const int count = node->inferred ? static_cast<int>(node->outputs.size()) : 1;
    for (int i = 0; i < count; ++i) outputs.push_back(Value{node, i}.output());
  }
  return outputs;
}

Status Graph::status() const { return state_->first_error(); }

Scope::Scope(const Graph& graph) : graph_(GraphAccess::State(graph)) {
  graph_->scopes.push_back(graph_->scopes.back());
}

Scope::~Scope() { graph_->scopes.pop_back(); }

NameScope::NameScope(const Graph& graph, std::string_view name) : Scope(graph) {
  if (!name.empty()) absl::StrAppend(&graph_->scopes.back().prefix, name, "/");
}

DeviceScope::DeviceScope(const Graph& graph, DeviceType device) : Scope(graph) {
  graph_->scopes.back().device = device == kGpu ? "/device:GPU:0" : "/device:CPU:0";
}

ControlScope::ControlScope(const Graph& graph, const std::vector<Output>& dependencies)
    : Scope(graph) {
  ScopeSettings& scope = graph_->scopes.back();
  for (const Output& dependency : dependencies) {
    const Node* node = GraphAccess::ValueOf(dependency).node;
    if (node != nullptr && node->graph == graph_.get()) {
      scope.controls.push_back(node);
    } else if (scope.error.ok()) {
      scope.error = node == nullptr ? dependency.status()
                                    : InvalidArgument("the control dependency '", node->name,
                                                      "' belongs to another graph");
    }
  }
}

}  // namespace weir
