// The tree ensembles of ai.onnx.ml.

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "weir/core/errors.h"
#include "weir/formats/onnx/ops/arrays.h"
#include "weir/formats/onnx/ops/op_table.h"
#include "weir/formats/onnx/ops/scores.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/fused/classical.h"
#include "weir/ops/gradient_rules.h"

namespace weir::onnx {
namespace {

// What a Trees looks at.
struct TreeTables {
  Output Apply(const Output& x, int64_t targets, Trees::Merge merge) const {
    return TreeEnsemble(x, {roots, splits, thresholds, votes, weights, targets, merge});
  }

  std::vector<int32_t> roots;
  std::vector<Trees::Split> splits;
  std::vector<double> thresholds;
  std::vector<Trees::Vote> votes;
  std::vector<double> weights;
};

// What does not fit is left for the op to refuse.
int32_t Narrowed(int64_t number) {
  return number < 0 || number > std::numeric_limits<int32_t>::max() ? -1
                                                                    : static_cast<int32_t>(number);
}

Status CheckLengths(std::string_view what, std::initializer_list<size_t> lengths) {
  return std::ranges::min(lengths) == std::ranges::max(lengths)
             ? Status()
             : InvalidArgument("the attributes of its ", what, " must be equally long");
}

Ints NanPasses(Call& call, size_t count) {
  const Ints given = call.List("nodes_missing_value_tracks_true");
  return given.empty() ? Ints(count) : given;
}

// The two older ops name each node by its tree and a number within that. `voter` is "class" or
// "target".
Result<TreeTables> ReadNumberedTrees(Call& call, const std::string& voter) {
  constexpr std::string_view kModes[] = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                         "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  const Ints trees = call.List("nodes_treeids"), numbers = call.List("nodes_nodeids"),
             features = call.List("nodes_featureids");
  const Ints if_true = call.List("nodes_truenodeids"), if_false = call.List("nodes_falsenodeids"),
             nan_passes = NanPasses(call, trees.size());
  const auto modes = call.Optional<std::vector<std::string>>("nodes_modes", {});
  WEIR_ASSIGN_OR_RETURN(const std::vector<double> values, NumbersIn(call, "nodes_values"));
  for (const char* hint : {"nodes_hitrates", "nodes_hitrates_as_tensor"}) call.Ignore(hint);
  WEIR_RETURN_IF_ERROR(
      CheckLengths("nodes", {trees.size(), numbers.size(), features.size(), if_true.size(),
                             if_false.size(), nan_passes.size(), modes.size(), values.size()}));

  TreeTables tables;
  absl::flat_hash_map<std::pair<int64_t, int64_t>, int32_t> children;
  absl::flat_hash_set<int64_t> begun;
  for (int32_t splits = 0, leaves = 0, i = 0; i < std::ssize(trees); ++i) {
    const auto [node, added] =
        children.try_emplace({trees[i], numbers[i]}, modes[i] == "LEAF" ? ~leaves++ : splits++);
    if (!added) return InvalidArgument("tree ", trees[i], " has two nodes ", numbers[i]);
    if (begun.insert(trees[i]).second) tables.roots.push_back(node->second);
  }
  const auto find = [&](int64_t tree, int64_t number) -> Result<int32_t> {
    const auto found = children.find({tree, number});
    if (found == children.end()) return InvalidArgument("tree ", tree, " has no node ", number);
    return found->second;
  };
  for (size_t i = 0; i < trees.size(); ++i) {
    if (modes[i] == "LEAF") continue;
    const auto test = std::ranges::find(kModes, modes[i]) - kModes;
    if (test == std::ssize(kModes)) return Unimplemented("with the mode '", modes[i], "'");
    Trees::Split& split = tables.splits.emplace_back(
        Narrowed(features[i]), static_cast<int32_t>(test), nan_passes[i] != 0);
    WEIR_ASSIGN_OR_RETURN(split.if_true, find(trees[i], if_true[i]));
    WEIR_ASSIGN_OR_RETURN(split.if_false, find(trees[i], if_false[i]));
    tables.thresholds.push_back(values[i]);
  }

  const Ints voting_trees = call.List(voter + "_treeids"), voters = call.List(voter + "_nodeids"),
             targets = call.List(voter + "_ids");
  WEIR_ASSIGN_OR_RETURN(tables.weights, NumbersIn(call, voter + "_weights"));
  WEIR_RETURN_IF_ERROR(CheckLengths(
      "leaves", {voting_trees.size(), voters.size(), targets.size(), tables.weights.size()}));
  for (size_t i = 0; i < voters.size(); ++i) {
    // Old converters give weights to splits too, which no walk ends at.
    WEIR_ASSIGN_OR_RETURN(const int32_t leaf, find(voting_trees[i], voters[i]));
    tables.votes.push_back({~leaf, Narrowed(targets[i])});
  }
  return tables;
}

Result<Output> TreeInput(const Call& call) {
  return FeatureMatrix(call, call.input(0).dtype() == kFloat64 ? kFloat64 : kFloat32);
}

Result<Output> WithBase(const Output& sums, const std::vector<double>& base) {
  if (base.empty() || !sums.ok()) return sums;
  if (std::ssize(base) != sums.shape()[1])
    return InvalidArgument("it has ", Counted(base.size(), "base value"), " for ",
                           Counted(sums.shape()[1], "score"));
  return sums + CastTo(Const(GraphOf(sums), Tensor::Of(base, {std::ssize(base)})), sums.dtype());
}

Lowered LowerTreeRegressor(Call& call) {
  constexpr std::string_view kMerges[] = {"AVERAGE", "SUM", "MIN", "MAX"};
  const auto merge = std::ranges::find(kMerges, call.String("aggregate_function", "SUM")) - kMerges;
  if (merge == std::ssize(kMerges)) return Unimplemented("with that aggregate_function");
  WEIR_ASSIGN_OR_RETURN(const TreeTables tables, ReadNumberedTrees(call, "target"));
  WEIR_ASSIGN_OR_RETURN(const std::vector<double> base, NumbersIn(call, "base_values"));
  WEIR_ASSIGN_OR_RETURN(const Transform transform, TransformOf(call));
  WEIR_ASSIGN_OR_RETURN(const Output x, TreeInput(call));
  WEIR_ASSIGN_OR_RETURN(
      const Output scores,
      WithBase(tables.Apply(x, call.Int("n_targets", 1), static_cast<Trees::Merge>(merge)), base));
  return CastTo(Transformed(scores, transform), kFloat32);
}

Lowered LowerTreeClassifier(Call& call) {
  WEIR_ASSIGN_OR_RETURN(TreeTables tables, ReadNumberedTrees(call, "class"));
  WEIR_ASSIGN_OR_RETURN(std::vector<double> base, NumbersIn(call, "base_values"));
  WEIR_ASSIGN_OR_RETURN(const Transform transform, TransformOf(call));
  WEIR_ASSIGN_OR_RETURN(const Output labels, ClassLabels(call, "classlabels_int64s"));
  WEIR_ASSIGN_OR_RETURN(const Output x, TreeInput(call));
  const auto votes_for = [&](int32_t target) {
    return std::ranges::count(tables.votes, target, &Trees::Vote::target) ==
           std::ssize(tables.votes);
  };
  const bool by_one = labels.shape()[0] == 2 && (votes_for(0) || votes_for(1));
  if (by_one) {
    for (Trees::Vote& vote : tables.votes) vote.target = 0;
    if (base.size() == 2) base.erase(base.begin());
  }
  WEIR_ASSIGN_OR_RETURN(
      const Output scores,
      WithBase(tables.Apply(x, by_one ? 1 : labels.shape()[0], Trees::kSum), base));
  if (!by_one) return Classified(labels, scores, transform);
  return ClassifiedByOne(
      labels, scores,
      std::ranges::all_of(tables.weights, [](double weight) { return weight >= 0; }), transform);
}

// A test for membership becomes a chain of tests for equality. Each set ends with NaN.
Status ChainMembers(TreeTables& tables, std::span<const double> members) {
  constexpr int32_t kMemberMode = 6;
  for (size_t i = 0, count = tables.splits.size(); i < count; ++i) {
    if (tables.splits[i].test != kMemberMode) continue;
    const auto end =
        std::ranges::find_if(members, [](double member) { return std::isnan(member); });
    if (end == members.end()) return InvalidArgument("membership_values has too few sets");
    Trees::Split link = tables.splits[i];
    link.test = Trees::kEqual;
    for (const double member : std::span(members.begin(), end)) {
      tables.splits.push_back(link);
      tables.thresholds.push_back(member);
      link.if_false = static_cast<int32_t>(tables.splits.size()) - 1;
    }
    tables.splits[i] = link;
    tables.thresholds[i] = NAN;
    members = {end + 1, members.end()};
  }
  return {};
}

Lowered LowerTreeEnsemble(Call& call) {
  const Ints features = call.List("nodes_featureids"),
             nan_passes = NanPasses(call, features.size()), targets = call.List("leaf_targetids");
  const Ints if_true = call.List("nodes_truenodeids"), true_is_leaf = call.List("nodes_trueleafs");
  const Ints if_false = call.List("nodes_falsenodeids"),
             false_is_leaf = call.List("nodes_falseleafs");
  TreeTables tables;
  WEIR_ASSIGN_OR_RETURN(const std::vector<double> modes, NumbersIn(call, "nodes_modes"));
  WEIR_ASSIGN_OR_RETURN(const std::vector<double> members, NumbersIn(call, "membership_values"));
  WEIR_ASSIGN_OR_RETURN(tables.thresholds, NumbersIn(call, "nodes_splits"));
  WEIR_ASSIGN_OR_RETURN(tables.weights, NumbersIn(call, "leaf_weights"));
  call.Ignore("nodes_hitrates");
  WEIR_RETURN_IF_ERROR(CheckLengths(
      "nodes", {features.size(), nan_passes.size(), if_true.size(), true_is_leaf.size(),
                if_false.size(), false_is_leaf.size(), modes.size(), tables.thresholds.size()}));
  const auto child = [&](int64_t number, int64_t is_leaf) -> Result<int32_t> {
    if (number < 0 || number >= std::ssize(is_leaf != 0 ? targets : features))
      return InvalidArgument("it has no ", is_leaf != 0 ? "leaf " : "node ", number);
    return static_cast<int32_t>(is_leaf != 0 ? ~number : number);
  };
  for (size_t i = 0; i < features.size(); ++i) {
    Trees::Split& split = tables.splits.emplace_back(
        Narrowed(features[i]),
        modes[i] >= 0 && modes[i] < 256 ? static_cast<int32_t>(modes[i]) : -1, nan_passes[i] != 0);
    WEIR_ASSIGN_OR_RETURN(split.if_true, child(if_true[i], true_is_leaf[i]));
    WEIR_ASSIGN_OR_RETURN(split.if_false, child(if_false[i], false_is_leaf[i]));
  }
  for (const int64_t root : call.List("tree_roots")) {
    WEIR_ASSIGN_OR_RETURN(tables.roots.emplace_back(), child(root, 0));
  }
  for (int32_t leaf = 0; const int64_t target : targets)
    tables.votes.push_back({leaf++, Narrowed(target)});
  WEIR_RETURN_IF_ERROR(ChainMembers(tables, members));

  const int64_t merge = call.Int("aggregate_function", Trees::kSum);
  if (merge < 0 || merge > Trees::kMax) return Unimplemented("with that aggregate_function");
  WEIR_ASSIGN_OR_RETURN(const Transform transform, TransformOf(call));
  WEIR_ASSIGN_OR_RETURN(const Output x, TreeInput(call));
  return CastTo(
      Transformed(tables.Apply(x, call.Int("n_targets", 1), static_cast<Trees::Merge>(merge)),
                  transform),
      call.input(0).dtype());
}

constexpr OpRow kTreeRows[] = {
    {"ai.onnx.ml.TreeEnsemble", 1, LowerTreeEnsemble},
    {"ai.onnx.ml.TreeEnsembleClassifier", 1, LowerTreeClassifier},
    {"ai.onnx.ml.TreeEnsembleRegressor", 1, LowerTreeRegressor},
};

}  // namespace

std::span<const OpRow> TreeRows() { return kTreeRows; }

}  // namespace weir::onnx
