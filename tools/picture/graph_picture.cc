#include <algorithm>
#include <map>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "weir/core/errors.h"
#include "weir/graph/order.h"
#include "weir/graph/variable_ops.h"
#include "weir/session/control/request.h"
#include "weir/tools/picture/folding.h"
#include "weir/tools/picture/pictures.h"

namespace weir::picture {
namespace {

using NodeSet = absl::flat_hash_set<const Node*>;

// The nodes of one box.
struct Group {
  std::string_view name;
  std::vector<const Node*> nodes;
  std::set<std::string> results;  // The types of the values that leave it.
  double weight_bytes = 0;
  bool has_output = false;
};

// Those that an output or an effect needs, or that cannot run. Lowering ONNX leaves others behind.
std::vector<const Node*> LiveNodes(const Graph& graph, const NodeSet& outputs) {
  std::vector<const Node*> nodes = GraphAccess::State(graph)->nodes();
  std::erase_if(nodes, [](const Node* node) { return node->body != 0; });
  if (outputs.empty()) return nodes;
  std::vector<const Node*> roots;
  std::ranges::copy_if(nodes, std::back_inserter(roots), [&](const Node* node) {
    return node->outputs.empty() || outputs.contains(node) || HasEffect(*node) ||
           node->Is("Placeholder");
  });
  const std::vector<const Node*> needed = PostOrder(roots).nodes;
  const NodeSet live(needed.begin(), needed.end());
  std::erase_if(nodes, [&](const Node* node) { return !live.contains(node); });
  return nodes;
}

bool IsWeight(const Node& node) { return node.Is("Const") || IsVariable(node); }

// The weights, and the nodes that only hand them on. They would outnumber those that compute.
NodeSet FindClutter(std::span<const Node* const> nodes) {
  absl::flat_hash_map<const Node*, std::vector<const Node*>> readers;
  absl::flat_hash_map<const Node*, size_t> other_sources;
  for (const Node* node : nodes) {
    std::vector<const Node*> sources;
    InputsAndControls(*node, sources);
    for (const Node* source : sources) readers[source].push_back(node);
    other_sources[node] = sources.size();
  }
  std::vector<const Node*> clutter;
  std::ranges::copy_if(nodes, std::back_inserter(clutter),
                       [&](const Node* node) { return IsWeight(*node) && readers.contains(node); });
  for (size_t i = 0; i < clutter.size(); ++i) {
    for (const Node* reader : readers.at(clutter[i])) {
      const bool hands_on =
          reader->Is("Identity") || reader->Is("ReadVariableOp") || reader->Is("NoOp");
      if (--other_sources[reader] == 0 && hands_on && readers.contains(reader)) {
        clutter.push_back(reader);
      }
    }
  }
  return {clutter.begin(), clutter.end()};
}

// "3 Conv2D, 2 Relu, 1 AddV2". Unsupported ops are first, then those with a filter or a matrix.
std::string CountOps(const Group& group) {
  constexpr size_t kShown = 4;
  struct Kind {
    int interest = 0;
    int count = 0;
    std::string_view op;
  };
  std::map<std::string_view, Kind> by_op;
  for (const Node* node : group.nodes) {
    const std::string_view op = node->op_name;
    const bool heavy = op.find("Conv") != op.npos || op.find("MatMul") != op.npos;
    const bool light = node->op != nullptr && (node->op->traits.view || op == "Transpose");
    const int interest = node->op == nullptr ? 3 : heavy ? 2 : light ? 0 : 1;
    ++by_op.try_emplace(op, interest, 0, op).first->second.count;
  }
  std::vector<Kind> kinds;
  kinds.reserve(by_op.size());
  for (const auto& [op, kind] : by_op) kinds.push_back(kind);
  std::ranges::stable_sort(kinds, std::greater(),
                           [](const Kind& kind) { return std::pair(kind.interest, kind.count); });
  std::string text;
  for (size_t i = 0; i < std::min(kinds.size(), kShown); ++i) {
    absl::StrAppend(&text, i == 0 ? "" : ", ", kinds[i].count, " ", kinds[i].op);
  }
  return kinds.size() > kShown ? text + ", ..." : text;
}

Box BoxOf(const Group& group) {
  const Node& first = *group.nodes[0];
  Box box;
  if (group.nodes.size() > 1) {
    box = {Box::Look::kScope,
           std::string(group.name),
           Counted(group.nodes.size(), "node"),
           {CountOps(group)}};
  } else {
    const bool terminal = group.has_output || first.Is("Placeholder");
    box = {terminal ? Box::Look::kTerminal : Box::Look::kPlain, first.op_name,
           first.name == first.op_name ? "" : first.name};
  }
  if (std::ranges::count(group.nodes, nullptr, &Node::op) != 0) box.look = Box::Look::kUnsupported;

  std::vector<std::string> facts(group.results.begin(), group.results.end());
  if (facts.size() > 2) facts = {facts[0], facts[1], "..."};
  if (const double bytes = group.weight_bytes; bytes >= 1e3) {
    facts.push_back(bytes < 1e6 ? absl::StrFormat("%.0f kB of weights", bytes / 1e3)
                                : absl::StrFormat("%.1f MB of weights", bytes / 1e6));
  }
  if (!facts.empty()) box.lines.push_back(absl::StrJoin(facts, ", "));
  return box;
}

class GraphDrawer {
 public:
  explicit GraphDrawer(const Graph& graph) : graph_(graph) {
    for (const Output& output : graph.outputs()) outputs_.insert(GraphAccess::ValueOf(output).node);
    nodes_ = LiveNodes(graph, outputs_);
    total_ = nodes_.size();
    clutter_ = FindClutter(nodes_);
    std::erase_if(nodes_,
                  [&](const Node* node) { return clutter_.contains(node) || IsLabel(*node); });
  }

  Diagram Draw(std::optional<int> depth) && {
    FormGroups(depth);
    for (const Node* node : nodes_) {
      for (const Value& input : node->inputs) Connect(Unlabelled(input), group_of_.at(node));
    }
    for (const Output& output : graph_.outputs()) {
      const Value value = GraphAccess::ValueOf(output);
      const auto group = group_of_.find(value.node);
      if (group == group_of_.end()) continue;
      groups_[group->second].has_output = true;
      NoteResult(value, group->second);
    }
    // These come last, so that they add an arrow only where no value has.
    for (const Node* node : nodes_) {
      for (const Node* control : node->controls) {
        const auto from = group_of_.find(control);
        if (from != group_of_.end()) AddArrow(from->second, group_of_.at(node), /*dashed=*/true);
      }
    }
    diagram_.caption = Counted(total_, "node");
    for (const Group& group : groups_) diagram_.boxes.push_back(BoxOf(group));
    return std::move(diagram_);
  }

 private:
  // Whether it only gives the result of an ONNX node the name that the file has for that.
  bool IsLabel(const Node& node) const {
    return node.Is("Identity") && node.inferred && !outputs_.contains(&node) &&
           node.inputs[0].node->name.find('>') != std::string::npos;
  }

  Value Unlabelled(Value value) const {
    while (IsLabel(*value.node)) value = value.node->inputs[0];
    return value;
  }

  void FormGroups(std::optional<int> depth) {
    std::vector<std::string_view> names;
    absl::flat_hash_map<const Node*, int> positions;
    for (const Node* node : nodes_) {
      positions[node] = static_cast<int>(names.size());
      names.push_back(node->name);
    }
    std::vector<std::pair<int, int>> links;
    for (const Node* node : nodes_) {
      for (const Value& input : node->inputs) {
        const Node* source = Unlabelled(input).node;
        if (positions.contains(source)) links.emplace_back(positions[source], positions[node]);
      }
    }
    const std::vector<std::string_view> folded = Fold(names, links, depth);
    absl::flat_hash_map<std::string_view, int> numbers;
    for (size_t i = 0; i < nodes_.size(); ++i) {
      const auto [entry, added] = numbers.try_emplace(folded[i], groups_.size());
      if (added) groups_.push_back({folded[i]});
      groups_[entry->second].nodes.push_back(nodes_[i]);
      group_of_[nodes_[i]] = entry->second;
    }
  }

  void Connect(Value input, int reader) {
    if (const auto from = group_of_.find(input.node); from != group_of_.end()) {
      if (from->second != reader) NoteResult(input, from->second);
      AddArrow(from->second, reader, /*dashed=*/false);
      return;
    }
    // Taking each node from the set counts a shared weight once.
    while (clutter_.erase(input.node) != 0) {
      if (IsWeight(*input.node) && input.shape().known() && input.dtype() != kString) {
        groups_[reader].weight_bytes += static_cast<double>(input.shape().num_elements()) *
                                        static_cast<double>(SizeOf(input.dtype()));
      }
      if (!input.node->inputs.empty()) input = input.node->inputs[0];
    }
  }

  void NoteResult(Value value, int group) {
    if (value.dtype() == kUnknownDType) return;
    groups_[group].results.insert(absl::StrCat(value.dtype(), value.shape()));
  }

  void AddArrow(int from, int to, bool dashed) {
    if (from == to || !joined_.emplace(from, to).second) return;
    diagram_.arrows.push_back({.from = from, .to = to, .dashed = dashed});
  }

  const Graph& graph_;
  size_t total_;
  std::vector<const Node*> nodes_;  // Those that are drawn.
  NodeSet outputs_;
  NodeSet clutter_;
  std::vector<Group> groups_;
  absl::flat_hash_map<const Node*, int> group_of_;
  absl::flat_hash_set<std::pair<int, int>> joined_;
  Diagram diagram_;
};

}  // namespace

Diagram DrawGraph(const Graph& graph, std::optional<int> depth) {
  return GraphDrawer(graph).Draw(depth);
}

}  // namespace weir::picture
