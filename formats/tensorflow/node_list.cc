#include "weir/formats/tensorflow/node_list.h"

#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "weir/graph/hints.h"
#include "weir/graph/node.h"

namespace weir {
namespace {

std::string_view NodeNameIn(std::string_view input) {
  return SplitOutputName(absl::StripPrefix(input, "^")).first;
}

// Empty for the default one.
std::string ContainerOf(const NodeRecord& variable) {
  auto container = AttrReader(variable.attrs).Optional<std::string>("container", "");
  return container == "localhost" ? "" : container;
}

}  // namespace

NodeList::NodeList(std::vector<NodeRecord> nodes) {
  for (NodeRecord& node : nodes) Add(std::move(node));
}

NodeRecord* NodeList::Find(std::string_view input) {
  const auto found = positions_.find(NodeNameIn(input));
  return found == positions_.end() ? nullptr : &nodes_[found->second];
}

std::string NodeList::FreeName(std::string base) const {
  while (positions_.contains(base)) base += "_";
  return base;
}

void NodeList::Add(NodeRecord node) {
  positions_.emplace(node.name, nodes_.size());
  nodes_.push_back(std::move(node));
}

void NodeList::ForEachReference(absl::FunctionRef<void(std::string&)> visit) {
  for (NodeRecord& node : nodes_) {
    for (std::string& input : node.inputs) visit(input);
    const auto hint = node.attrs.find(kInitialValueHint);
    if (hint == node.attrs.end()) continue;
    if (auto* name = std::get_if<std::string>(&hint->second)) visit(*name);
  }
}

void NodeList::Rename(const std::string& from, const std::string& to) {
  const size_t position = positions_.extract(from).mapped();
  positions_.emplace(to, position);
  nodes_[position].name = to;
  ForEachReference([&](std::string& input) {
    if (NodeNameIn(input) == from) input.replace(input.starts_with('^'), from.size(), to);
  });
}

void NodeList::Rewire(const absl::flat_hash_map<std::string, std::string>& replacements) {
  ForEachReference([&](std::string& input) {
    const auto found = replacements.find(WithIndex(absl::StripPrefix(input, "^")));
    if (found != replacements.end())
      input.replace(input.starts_with('^'), input.size(), found->second);
  });
}

std::vector<std::string> NodeList::NeededBy(std::vector<std::string> roots, Needs needs) const {
  std::vector<bool> needed(nodes_.size());
  while (!roots.empty()) {
    const auto found = positions_.find(NodeNameIn(roots.back()));
    roots.pop_back();
    if (found == positions_.end() || needed[found->second]) continue;
    needed[found->second] = true;
    const NodeRecord& node = nodes_[found->second];
    roots.insert(roots.end(), node.inputs.begin(), node.inputs.end());
    if (needs == kInputsOnly) continue;
    roots.push_back(AttrReader(node.attrs).Optional<std::string>(kInitialValueHint, ""));
  }
  std::vector<std::string> names;
  for (size_t i = 0; i < nodes_.size(); ++i) {
    if (needed[i]) names.push_back(nodes_[i].name);
  }
  return names;
}

std::vector<NodeRecord> NodeList::TakeNeededBy(std::vector<std::string> roots) && {
  std::vector<NodeRecord> nodes;
  for (const std::string& name : NeededBy(std::move(roots))) {
    nodes.push_back(std::move(nodes_[positions_.at(name)]));
  }
  return nodes;
}

std::string WithIndex(std::string_view tensor) {
  const auto [name, index] = SplitOutputName(tensor);
  return absl::StrCat(name, ":", index);
}

bool NamesVariable(const NodeRecord& node) {
  return node.op == "VarHandleOp" || node.op == "VariableV2";
}

std::string SharedNameOf(const NodeRecord& variable) {
  auto name = AttrReader(variable.attrs).Optional<std::string>("shared_name", "");
  return name.empty() ? variable.name : name;
}

void SeparateContainers(std::span<NodeRecord> nodes) {
  absl::flat_hash_map<std::string, std::set<std::string>> containers;  // By shared name.
  for (const NodeRecord& node : nodes) {
    if (NamesVariable(node)) containers[SharedNameOf(node)].insert(ContainerOf(node));
  }
  absl::flat_hash_map<std::pair<std::string, std::string>, std::string> renamed;
  for (NodeRecord& node : nodes) {
    if (!NamesVariable(node)) continue;
    const std::string name = SharedNameOf(node), container = ContainerOf(node);
    if (container.empty() || containers[name].size() == 1) continue;
    const auto [entry, added] =
        renamed.try_emplace({container, name}, absl::StrCat(container, "/", name));
    while (added && !containers.try_emplace(entry->second).second) entry->second += "_";
    node.attrs["shared_name"] = entry->second;
  }
}

}  // namespace weir
