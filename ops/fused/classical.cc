#include "weir/ops/fused/classical.h"

#include <cstring>
#include <limits>

#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/graph/sizes.h"
#include "weir/ops/fused/families.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/op_rows.h"

namespace weir {
namespace {

// A tensor has a row of `Element`s for each item.
template <typename Element, typename Item>
ConstantPtr RowsOf(std::span<const Item> items) {
  constexpr int64_t kWidth = sizeof(Item) / sizeof(Element);  // NOLINT(bugprone-sizeof-expression)
  Tensor table = Tensor::Uninitialized(kDTypeOf<Element>, {std::ssize(items), kWidth});
  if (!table.ok()) return nullptr;
  if (!items.empty()) std::memcpy(table.mutable_data(), items.data(), items.size_bytes());
  return Constant::Of(std::move(table));
}

Params ParseTrees(AttrReader& attrs) {
  std::vector<std::shared_ptr<const Tensor>> loaded;
  const auto read = [&]<typename Item>(std::string_view name, DType dtype,
                                       std::span<const Item>& items) {
    const auto table = attrs.Get<ConstantPtr>(name);
    if (table == nullptr) return;
    const auto value = table->Load();
    if (!value.ok()) return attrs.Fail(name, value.status().message());
    if (table->dtype() != dtype || (*value)->num_bytes() % sizeof(Item) != 0)
      return attrs.Fail(name, "is not a table of the right dtype and width");
    items = {static_cast<const Item*>(loaded.emplace_back(*value)->data()),
             (*value)->num_bytes() / sizeof(Item)};
  };
  const auto merge = attrs.Get<int64_t>("merge");
  Trees trees = {.targets = attrs.Get<int64_t>("targets"),
                 .merge = static_cast<Trees::Merge>(merge)};
  if (merge < 0 || merge > Trees::kMax) attrs.Fail("merge", "is not in [0, 3]");
  if (trees.targets < 1 || trees.targets > std::numeric_limits<int32_t>::max())
    attrs.Fail("targets", "is not in [1, 2^31)");
  read("roots", kInt32, trees.roots);
  read("splits", kInt32, trees.splits);
  read("thresholds", kFloat64, trees.thresholds);
  read("votes", kInt32, trees.votes);
  read("weights", kFloat64, trees.weights);
  Result<Forest> forest = Forest::Of(trees);
  if (!forest.ok()) attrs.Fail("splits", absl::StrCat("is wrong: ", forest.status().message()));
  return Params::Of(forest.ok() ? *std::move(forest) : Forest());
}

Result<Shape> VotesShape(const Inference& node) {
  const auto& forest = node.params<Forest>();
  WEIR_ASSIGN_OR_RETURN(const Shape x, Merge(node.shape(0), {kAny, kAny}));
  if (x[1] != kAny && x[1] < forest.features)
    return InvalidArgument("the trees read ", Counted(forest.features, "feature"),
                           ", but a row has ", x[1]);
  return Shape{x[0], forest.targets};
}

Status InferFindKeys(Inference& node) {
  if (!node.shape(1).CompatibleWith({kAny})) return InvalidArgument("the keys must be a vector");
  node.AddOutput(kInt64, node.shape(0));
  return {};
}

constexpr OpDef kClassicalOps[] = {
    {.name = "WeirFindKeys",
     .schema = {"x: T, keys: T -> positions: int64", DTypeSet{kFloat64, kInt64, kString}},
     .infer = InferFindKeys,
     .size_of = SizeOfFirstInput,
     .no_gradient = "its result is an integer"},
    {.name = "WeirTrees",
     .schema = {"x: T -> y: T; roots: tensor, splits: tensor, thresholds: tensor, votes: tensor, "
                "weights: tensor, targets: int, merge: int",
                DTypeSet{kFloat32, kFloat64}},
     .parse = ParseTrees,
     .infer = InferWithShape<VotesShape>,
     .gradient = ZeroGradient},
};

}  // namespace

std::span<const OpDef> ClassicalOps() { return kClassicalOps; }

Output TreeEnsemble(const Output& x, const Trees& trees) {
  Attrs attrs = {{"targets", trees.targets}, {"merge", int64_t{trees.merge}}};
  for (const auto& [name, table] : {std::pair("roots", RowsOf<int32_t>(trees.roots)),
                                    {"splits", RowsOf<int32_t>(trees.splits)},
                                    {"thresholds", RowsOf<double>(trees.thresholds)},
                                    {"votes", RowsOf<int32_t>(trees.votes)},
                                    {"weights", RowsOf<double>(trees.weights)}}) {
    if (table == nullptr)
      return Output(Error(StatusCode::kResourceExhausted, "there is no memory for the trees"));
    attrs[name] = table;
  }
  return AddNode(OpNamed(kClassicalOps, "WeirTrees"), {x}, std::move(attrs));
}

Output FindKeys(const Output& x, const Output& keys) {
  return AddNode(OpNamed(kClassicalOps, "WeirFindKeys"), {x, keys});
}

}  // namespace weir
