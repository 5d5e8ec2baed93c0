#include "weir/tools/picture/folding.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"

namespace weir::picture {
namespace {

using Groups = std::vector<std::string_view>;

// A page or two. Fewer than the least say too little, so a finer folding wins however large it is.
constexpr size_t kLeastGroups = 6;
constexpr size_t kMostGroups = 40;
constexpr int kMostScopes = 16;
constexpr int kMostWords = 4;

// The first `scopes` scopes of `name`, with only `words` words of the last unless that is 0.
std::string_view Beginning(std::string_view name, int scopes, int words) {
  for (size_t i = 1; i < name.size(); ++i) {  // PyTorch begins its names with a '/'.
    const bool ends_scope = name[i] == '/' || name[i] == '>';  // An ONNX node's parts follow a '>'.
    const bool ends_word = scopes == 1 && (name[i] == '_' || name[i] == '.');
    if ((ends_scope && --scopes == 0) || (ends_word && --words == 0)) return name.substr(0, i);
  }
  return name;
}

Groups Cut(std::span<const std::string_view> names, int scopes, int words) {
  Groups groups;
  groups.reserve(names.size());
  for (const std::string_view name : names) groups.push_back(Beginning(name, scopes, words));
  return groups;
}

size_t Count(const Groups& groups) {
  return absl::flat_hash_set<std::string_view>(groups.begin(), groups.end()).size();
}

bool HasCycle(const Groups& groups, std::span<const std::pair<int, int>> links) {
  absl::flat_hash_map<std::string_view, Groups> readers;
  absl::flat_hash_map<std::string_view, int> waiting;
  for (const auto& [from, to] : links) {
    if (groups[from] == groups[to]) continue;
    readers[groups[from]].push_back(groups[to]);
    waiting.try_emplace(groups[from], 0);
    ++waiting[groups[to]];
  }
  Groups ready;
  for (const auto& [group, count] : waiting) {
    if (count == 0) ready.push_back(group);
  }
  for (size_t i = 0; i < ready.size(); ++i) {
    for (const std::string_view reader : readers[ready[i]]) {
      if (--waiting[reader] == 0) ready.push_back(reader);
    }
  }
  return ready.size() < waiting.size();
}

}  // namespace

Groups Fold(std::span<const std::string_view> names, std::span<const std::pair<int, int>> links,
            std::optional<int> depth) {
  if (depth) return Cut(names, *depth, 0);
  Groups unfolded(names.begin(), names.end());
  if (names.size() <= kMostGroups) return unfolded;

  Groups best;
  for (int scopes = 1; scopes <= kMostScopes; ++scopes) {
    for (int words = 1; words <= kMostWords + 1; ++words) {
      const bool whole = words > kMostWords;
      Groups groups = Cut(names, scopes, whole ? 0 : words);
      // Words that lead in circles name kinds, as in "Relu_3" and "Relu_7", and not parts.
      if (!whole && HasCycle(groups, links)) continue;
      const size_t count = Count(groups), best_count = Count(best);
      if (count > kMostGroups) return best_count < kLeastGroups ? groups : best;
      if (count > best_count || whole) best = std::move(groups);
    }
  }
  return best;
}

}  // namespace weir::picture
