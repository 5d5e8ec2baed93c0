#include "weir/session/compile/versions.h"

#include <algorithm>

namespace weir {

void Versions::Inherit(const Node& node, std::span<const Node* const> needed) {
  Tree tree = kEmpty;
  for (const Node* other : needed) tree = Latest(tree, TreeOf(*other));
  if (tree != kEmpty) trees_.emplace(&node, tree);
}

void Versions::Write(const Node& node, int variable, int version) {
  const Tree tree = With(TreeOf(node), variable + 1, version);
  trees_[&node] = tree;
}

int Versions::SeenBy(const Node& node, int variable) const {
  Tree tree = TreeOf(node);
  for (unsigned way = variable + 1; way != 1; way /= 2) tree = branches_[tree].children[way % 2];
  return branches_[tree].version;
}

Versions::Tree Versions::TreeOf(const Node& node) const {
  const auto found = trees_.find(&node);
  return found == trees_.end() ? kEmpty : found->second;
}

Versions::Tree Versions::Add(const Branch& branch) {
  branches_.push_back(branch);
  return static_cast<Tree>(branches_.size()) - 1;
}

Versions::Tree Versions::With(Tree tree, unsigned way, int version) {
  Branch branch = branches_[tree];
  if (way == 1) {
    branch.version = version;
  } else {
    branch.children[way % 2] = With(branch.children[way % 2], way / 2, version);
  }
  return Add(branch);
}

// Joining many trees that each differ a little from one meets the same pairs again and again.
Versions::Tree Versions::Latest(Tree a, Tree b) {
  if (a == b || b == kEmpty) return a;
  if (a == kEmpty) return b;
  if (const auto known = latest_.find({a, b}); known != latest_.end()) return known->second;
  const Branch first = branches_[a], second = branches_[b];
  const Branch joined = {std::max(first.version, second.version),
                         {Latest(first.children[0], second.children[0]),
                          Latest(first.children[1], second.children[1])}};
  const Tree tree = joined == first ? a : joined == second ? b : Add(joined);
  latest_.emplace(std::pair(a, b), tree);
  return tree;
}

}  // namespace weir
