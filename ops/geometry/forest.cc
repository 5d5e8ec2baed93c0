#include "weir/ops/geometry/forest.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "weir/core/errors.h"

namespace weir {
namespace {

class ForestBuilder {
 public:
  explicit ForestBuilder(const Trees& trees) : trees_(trees), made_(trees.splits.size()) {}

  Result<Forest> Build() && {
    WEIR_RETURN_IF_ERROR(Check());
    forest_.targets = trees_.targets;
    forest_.merge = trees_.merge;
    for (const int32_t root : trees_.roots) {
      WEIR_RETURN_IF_ERROR(MakeFrom(root));
      const Subtree tree = SubtreeOf(root);
      forest_.roots.push_back({Place(tree), tree.shallowest, tree.deepest});
    }
    WEIR_RETURN_IF_ERROR(AddVotes());
    return std::move(forest_);
  }

 private:
  static constexpr int32_t kNoLeaf = -1;

  struct Subtree {
    Forest::Node top{};
    int32_t leaf = kNoLeaf;
    int32_t shallowest = 0;
    int32_t deepest = 0;  // 0 for a split that has not been made.
    bool open = false;
  };

  Status Check() const {
    constexpr size_t kMostItems = size_t{1} << 28;  // Four nodes for each fit 32 bits.
    if (trees_.thresholds.size() != trees_.splits.size() ||
        trees_.weights.size() != trees_.votes.size())
      return InvalidArgument("each split needs a threshold, and each vote a weight");
    if (trees_.splits.size() + trees_.roots.size() > kMostItems)
      return InvalidArgument("the trees have more than 2^28 nodes");
    const auto exists = [&](int32_t child) { return child < std::ssize(trees_.splits); };
    for (const auto& [feature, test, nan_passes, if_true, if_false] : trees_.splits) {
      if (feature < 0 || test < 0 || test > Trees::kUnequal)
        return InvalidArgument("a split has the feature ", feature, " and the test ", test);
      if (!exists(if_true) || !exists(if_false))
        return InvalidArgument("a split leads to ", std::max(if_true, if_false),
                               ", which is no node");
    }
    if (!std::ranges::all_of(trees_.roots, exists))
      return InvalidArgument("a tree's root is no node");
    for (const Trees::Vote& vote : trees_.votes) {
      if (vote.target < 0 || vote.target >= trees_.targets)
        return InvalidArgument("a leaf votes for ", vote.target, ", not in [0, ", trees_.targets,
                               ")");
    }
    return {};
  }

  Subtree SubtreeOf(int32_t child) const {
    return child < 0 ? Subtree{.top = {Forest::kGreatest}, .leaf = ~child} : made_[child];
  }

  // Children first. It does not recurse, as a tree may be as deep as it has nodes.
  Status MakeFrom(int32_t root) {
    for (std::vector<int32_t> path = {root}; !path.empty() && path.back() >= 0;) {
      const int32_t at = path.back();
      const Trees::Split& split = trees_.splits[at];
      const auto is_unmade = [&](int32_t child) { return child >= 0 && made_[child].deepest == 0; };
      if (const int32_t next = is_unmade(split.if_true) ? split.if_true : split.if_false;
          is_unmade(next)) {
        made_[at].open = true;
        if (made_[next].open) return InvalidArgument("a tree has a cycle");
        path.push_back(next);
        continue;
      }
      if (is_unmade(at)) made_[at] = SubtreeFor(split, trees_.thresholds[at]);
      path.pop_back();
    }
    return {};
  }

  Subtree SubtreeFor(const Trees::Split& split, double threshold) {
    Subtree passed = SubtreeOf(split.if_true), failed = SubtreeOf(split.if_false);
    bool nan_passes = split.nan_passes != 0;
    const auto test = static_cast<Trees::Test>(split.test);
    if (test == Trees::kUnequal) {
      std::swap(passed, failed);
      nan_passes = false;
    }
    // No number passes a test against NaN, but for that one.
    if (std::isnan(threshold))
      return Fork(split.feature, Forest::kGreatest - 1, nan_passes, failed, passed);
    const int64_t key = Forest::KeyOf(threshold);
    if (test == Trees::kAtMost || test == Trees::kBelow)
      return Fork(split.feature, key - (test == Trees::kBelow), !nan_passes, passed, failed);
    if (test == Trees::kAbove || test == Trees::kAtLeast)
      return Fork(split.feature, key - (test == Trees::kAtLeast), nan_passes, failed, passed);
    return Fork(split.feature, key, false, Fork(split.feature, key - 1, nan_passes, failed, passed),
                failed);
  }

  Subtree Fork(int32_t feature, int64_t threshold, bool nan_is_above, const Subtree& below,
               const Subtree& above) {
    const auto [column, added] =
        columns_.emplace(std::pair(feature, nan_is_above), columns_.size());
    if (added)
      forest_.columns.push_back({feature, nan_is_above ? Forest::kGreatest : Forest::kLeast});
    forest_.features = std::max(forest_.features, int64_t{feature} + 1);
    const uint32_t children = Place(below);
    Place(above);
    return {{threshold, column->second, children},
            kNoLeaf,
            std::min(below.shallowest, above.shallowest) + 1,
            std::max(below.deepest, above.deepest) + 1};
  }

  uint32_t Place(const Subtree& subtree) {
    const auto position = static_cast<uint32_t>(forest_.nodes.size());
    forest_.nodes.push_back(subtree.top);
    if (subtree.leaf != kNoLeaf) forest_.nodes.back().children = position;
    leaves_.push_back(subtree.leaf);
    return position;
  }

  Status AddVotes() {
    std::vector<size_t> order(trees_.votes.size());
    std::iota(order.begin(), order.end(), 0);
    const auto leaf_of = [&](size_t vote) { return trees_.votes[vote].leaf; };
    std::ranges::stable_sort(order, {}, leaf_of);
    const bool is_one_sum = trees_.targets == 1 && trees_.merge <= Trees::kSum;
    // Many splits may lead to one leaf, whose votes each of them copies.
    const size_t most_votes =
        std::min<size_t>(64 * (order.size() + leaves_.size()), std::numeric_limits<int32_t>::max());
    size_t copied = 0;
    for (const int32_t leaf : leaves_) {
      if (is_one_sum) {
        forest_.weights.push_back(0);
      } else {
        forest_.first_votes.push_back(forest_.votes.size());
      }
      for (const size_t vote : leaf == kNoLeaf
                                   ? std::ranges::subrange(order.end(), order.end())
                                   : std::ranges::equal_range(order, leaf, {}, leaf_of)) {
        if (++copied > most_votes) return InvalidArgument("too many splits share their leaves");
        if (is_one_sum) {
          forest_.weights.back() += trees_.weights[vote];
        } else {
          forest_.votes.push_back({trees_.votes[vote].target, trees_.weights[vote]});
        }
      }
    }
    if (!is_one_sum) forest_.first_votes.push_back(forest_.votes.size());
    return {};
  }

  const Trees& trees_;
  Forest forest_;
  std::vector<Subtree> made_;    // For each split.
  std::vector<int32_t> leaves_;  // For each node.
  std::map<std::pair<int32_t, bool>, uint32_t> columns_;
};

}  // namespace

Result<Forest> Forest::Of(const Trees& trees) { return ForestBuilder(trees).Build(); }

}  // namespace weir
