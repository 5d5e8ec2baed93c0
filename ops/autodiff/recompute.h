#ifndef WEIR_OPS_AUTODIFF_RECOMPUTE_H_
#define WEIR_OPS_AUTODIFF_RECOMPUTE_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "weir/graph/node.h"

namespace weir {

// Lets gradient rules read copies of some nodes, which compute their values again once the backward
// pass has come to them. The originals' values are then soon freed.
class Recomputation {
 public:
  // Each scope that `patterns` match is a part, and values that enter a part are kept. `nodes` come
  // each after its inputs. Those that read a `written` variable are left as they are.
  Recomputation(std::span<const std::string> patterns, std::span<const Node* const> nodes,
                const absl::flat_hash_set<const Node*>& written);

  // The node's copy, or else itself. `gradient` has just reached it.
  const Node& StandInFor(const Node& node, const Output& gradient);

 private:
  void CopyPart(std::string_view scope, const Output& gradient);

  absl::flat_hash_map<const Node*, std::string_view> scopes_;
  absl::flat_hash_map<std::string_view, std::vector<const Node*>> parts_;  // Until they are copied.
  absl::flat_hash_map<const Node*, const Node*> copies_;
  absl::flat_hash_set<const Node*>
      fed_;  // Those that follow from a placeholder, as weights do not.
};

}  // namespace weir

#endif  // WEIR_OPS_AUTODIFF_RECOMPUTE_H_
