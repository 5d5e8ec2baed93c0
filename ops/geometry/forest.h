// Decision trees, laid out so that a walk down one has no branch to mispredict.

#ifndef WEIR_OPS_GEOMETRY_FOREST_H_
#define WEIR_OPS_GEOMETRY_FOREST_H_

#include <bit>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "weir/core/status.h"

namespace weir {

// The trees as a file has them. A child or a root is the position of a split, or ~leaf.
struct Trees {
  enum Test : uint8_t { kAtMost, kBelow, kAtLeast, kAbove, kEqual, kUnequal };
  enum Merge : uint8_t { kMean, kSum, kMin, kMax };

  struct Split {
    int32_t feature;
    int32_t test;
    int32_t nan_passes;  // NaN always passes kUnequal.
    int32_t if_true;
    int32_t if_false;
  };

  // What a leaf gives one target.
  struct Vote {
    int32_t leaf;
    int32_t target;
  };

  std::span<const int32_t> roots;
  std::span<const Split> splits;
  std::span<const double> thresholds;  // For each split.
  std::span<const Vote> votes;
  std::span<const double> weights;  // For each vote.
  int64_t targets;
  Merge merge;
};

// Numbers become integers of the same order, and NaN the least or the greatest. Each test is then
// "key > threshold", and its result is added to the position of the first of two children.
struct Forest {
  static constexpr int64_t kLeast = std::numeric_limits<int64_t>::min(),
                           kGreatest = std::numeric_limits<int64_t>::max();

  static Result<Forest> Of(const Trees& trees);

  static int64_t KeyOf(double number) {
    const auto bits = std::bit_cast<int64_t>(number);
    return bits < 0 ? -(bits & kGreatest) : bits;
  }

  // A leaf is its own first child, and no key is above its threshold.
  struct Node {
    int64_t threshold;
    uint32_t column;
    uint32_t children;
  };

  // One key of a row.
  struct Column {
    int32_t feature;
    int64_t for_nan;
  };

  struct Root {
    uint32_t node;
    int32_t shallowest;  // The steps to its nearest leaf, and to its furthest.
    int32_t deepest;
  };

  struct Vote {
    int32_t target;
    double weight;
  };

  std::vector<Root> roots;
  std::vector<Node> nodes;
  std::vector<Column> columns;  // At least one, if there is a split.
  int64_t features = 0;         // The fewest that a row may have.
  int64_t targets = 0;
  Trees::Merge merge = Trees::kSum;

  // A sum for one target has a weight for each node. Otherwise node i has the votes from
  // first_votes[i] up to first_votes[i + 1].
  std::vector<double> weights;
  std::vector<uint32_t> first_votes;
  std::vector<Vote> votes;
};

}  // namespace weir

#endif  // WEIR_OPS_GEOMETRY_FOREST_H_
