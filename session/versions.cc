#include "weir/session/versions.h"

#include <algorithm>

namespace weir {

void Versions::Inherit(const Node& node, std::span<const Node* const> needed) {
  Seen seen;
  for (const Node* other : needed) {
    const auto found = seen_.find(other);
    if (found == seen_.end() || found->second == seen) continue;
    if (seen == nullptr) {
      seen = found->second;
      continue;
    }
    const std::vector<int>& more = *found->second;
    std::vector<int> latest = *seen;
    latest.resize(std::max(latest.size(), more.size()));
    for (size_t i = 0; i < more.size(); ++i) latest[i] = std::max(latest[i], more[i]);
    seen = std::make_shared<const std::vector<int>>(std::move(latest));
  }
  if (seen != nullptr) seen_.emplace(&node, std::move(seen));
}

void Versions::Write(const Node& node, int variable, int version) {
  Seen& seen = seen_[&node];
  std::vector<int> latest = seen ? *seen : std::vector<int>();
  latest.resize(std::max<size_t>(latest.size(), variable + 1));
  latest[variable] = version;
  seen = std::make_shared<const std::vector<int>>(std::move(latest));
}

int Versions::SeenBy(const Node& node, int variable) const {
  const auto found = seen_.find(&node);
  return found != seen_.end() && variable < std::ssize(*found->second) ? (*found->second)[variable]
                                                                       : 0;
}

}  // namespace weir
