#include "weir/graph/order.h"

#include <algorithm>

namespace weir {

void InputsAndControls(const Node& node, std::vector<const Node*>& needed) {
  needed.insert(needed.end(), node.controls.begin(), node.controls.end());
  for (const Value& input : node.inputs) needed.push_back(input.node);
}

Order PostOrder(std::span<const Node* const> roots, Needs needs) {
  enum class Mark : uint8_t { kNew, kOpen, kDone };
  struct Open {
    const Node* node;
    size_t pending_below;  // The node is done when `pending` is back to this size.
  };

  Order order;
  if (roots.empty()) return order;
  std::vector<Mark> marks(roots.front()->graph->size());
  std::vector<const Node*> pending(roots.rbegin(), roots.rend());
  std::vector<Open> path;
  while (!pending.empty() || !path.empty()) {
    if (!path.empty() && path.back().pending_below == pending.size()) {
      marks[path.back().node->id] = Mark::kDone;
      order.nodes.push_back(path.back().node);
      path.pop_back();
      continue;
    }
    const Node* node = pending.back();
    pending.pop_back();
    if (marks[node->id] == Mark::kOpen && order.cycle.empty()) {
      for (auto open = std::ranges::find(path, node, &Open::node); open != path.end(); ++open) {
        order.cycle.push_back(open->node);
      }
    }
    if (marks[node->id] != Mark::kNew) continue;
    marks[node->id] = Mark::kOpen;
    path.push_back({node, pending.size()});
    needs(*node, pending);
    std::reverse(pending.begin() + static_cast<ptrdiff_t>(path.back().pending_below),
                 pending.end());
  }
  return order;
}

}  // namespace weir
