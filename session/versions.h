// Which value of a variable each node sees.

#ifndef WEIR_SESSION_VERSIONS_H_
#define WEIR_SESSION_VERSIONS_H_

#include <memory>
#include <span>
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
  // By variable, and 0 beyond the end. Most nodes have none, or share that of an input.
  using Seen = std::shared_ptr<const std::vector<int>>;

  absl::flat_hash_map<const Node*, Seen> seen_;
};

}  // namespace weir

#endif  // WEIR_SESSION_VERSIONS_H_
