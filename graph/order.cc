#include "weir/graph/order.h"

#include <algorithm>
#include <array>
#include <memory>

namespace weir {
namespace {

enum class Mark : uint8_t { kNew, kOpen, kDone };

// By node id. They come in pages, so a walk through a small part of a large graph costs little.
class Marks {
 public:
  explicit Marks(int size) : pages_(size / kPageSize + 1) {}

  Mark& operator[](int id) {
    std::unique_ptr<Page>& page = pages_[id / kPageSize];
    if (page == nullptr) page = std::make_unique<Page>();
    return (*page)[id % kPageSize];
  }

 private:
  static constexpr int kPageSize = 2048;
  using Page = std::array<Mark, kPageSize>;

  std::vector<std::unique_ptr<Page>> pages_;
};

}  // namespace

void InputsAndControls(const Node& node, std::vector<const Node*>& needed) {
  needed.insert(needed.end(), node.controls.begin(), node.controls.end());
  for (const Value& input : node.inputs) needed.push_back(input.node);
}

Order PostOrder(std::span<const Node* const> roots, Needs needs) {
  struct Open {
    const Node* node;
    size_t pending_below;  // The node is done when `pending` is back to this size.
  };

  Order order;
  if (roots.empty()) return order;
  Marks marks(roots.front()->graph->size());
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
