// Which value of a variable each node sees.

#ifndef WEIR_SESSION_COMPILE_VERSIONS_H_
#define WEIR_SESSION_COMPILE_VERSIONS_H_

#include <array>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "weir/graph/node.h"

namespace weir {

// Numbers the writes to each variable from 1, in the order in which they are told. A node sees the
// latest of those that it depends on, or version 0, from before the run.
class Versions {
 public:
  // Each node is told once, after the nodes that it needs.
  void Inherit(const Node& node, std::span<const Node* const> needed);

  // Says that `node`, the last one told, makes this version.
  void Write(const Node& node, int variable, int version);

  int SeenBy(const Node& node, int variable) const;

 private:
  // What a node sees is a binary tree that never changes, so nodes share all but the paths in which
  // they differ. The way to variable v is the bits of v + 1, from the lowest to below the highest.
  using Tree = int;  // A position in `branches_`.
  static constexpr Tree kEmpty = 0;

  struct Branch {
    bool operator==(const Branch&) const = default;

    int version = 0;
    std::array<Tree, 2> children = {kEmpty, kEmpty};
  };

  Tree TreeOf(const Node& node) const;
  Tree Add(const Branch& branch);
  Tree With(Tree tree, unsigned way, int version);
  Tree Latest(Tree a, Tree b);

  std::vector<Branch> branches_{1};
  absl::flat_hash_map<const Node*, Tree> trees_;
  absl::flat_hash_map<std::pair<Tree, Tree>, Tree> latest_;
};

}  // namespace weir

#endif  // WEIR_SESSION_COMPILE_VERSIONS_H_
