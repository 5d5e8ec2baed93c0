#include "weir/ops/search.h"

#include "weir/graph/builder.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/families.h"
#include "weir/ops/gather.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/logic.h"
#include "weir/ops/op_rows.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reduce.h"
#include "weir/ops/reshape.h"

namespace weir {
namespace {

// The params are the dtype of the indices that the op gives.
Params ParseIndexDType(AttrReader& attrs) {
  const std::string_view name = attrs.op() == "TopKV2" ? "index_type" : "out_idx";
  return Params::Of(ParseDType(attrs, name, kIndices, kInt32));
}

Status CheckIndexable(DType dtype, int64_t size) {
  if (dtype == kInt64 || std::in_range<int32_t>(size)) return {};
  return InvalidArgument("int32 cannot index ", size, " elements");
}

Status InferTopK(Inference& node) {
  WEIR_ASSIGN_OR_RETURN(const int64_t k, SizeFrom(node, 1, "k"));
  Shape shape = node.shape(0);
  if (shape.rank() == 0) return InvalidArgument("the input must have at least 1 axis");
  const int64_t size = shape[shape.rank() - 1];
  if (size != kAny && k > size)
    return InvalidArgument("k is ", k, " but the last axis has size ", size);
  WEIR_RETURN_IF_ERROR(CheckIndexable(node.params<DType>(), size));
  if (shape.has_rank()) shape.set(shape.rank() - 1, k);
  node.AddOutput(node.dtype(0), shape);
  node.AddOutput(node.params<DType>(), shape);
  return {};
}

std::vector<Output> TopKGradient(const Backward& op) {
  const auto take = [&](const Output& positions) {
    return Gather(positions, op.y(1), {.axis = -1, .batch_axes = -1});
  };
  return {ReshapeLike(SumToSources(op.dy(), SizesOf(op.x()), take), op.x())};
}

Status InferInTopK(Inference& node) {
  WEIR_RETURN_IF_ERROR(CheckOneElement("k", node.shape(2)));
  WEIR_ASSIGN_OR_RETURN(const Shape scores, Merge(node.shape(0), {kAny, kAny}));
  WEIR_ASSIGN_OR_RETURN(const Shape rows, Merge(node.shape(1), {scores[0]}));
  node.AddOutput(kBool, rows);
  return {};
}

template <bool kCounts>
Status InferUnique(Inference& node) {
  WEIR_ASSIGN_OR_RETURN(const Shape shape, Merge(node.shape(0), {kAny}));
  WEIR_RETURN_IF_ERROR(CheckIndexable(node.params<DType>(), shape[0]));
  node.AddOutput(node.dtype(0), {kAny});
  node.AddOutput(node.params<DType>(), shape);
  if (kCounts) node.AddOutput(node.params<DType>(), {kAny});
  return {};
}

// ListDiff(x, y) gives the elements of x that are not in y, and their positions.
Status InferListDiff(Inference& node) {
  for (const int i : {0, 1}) WEIR_RETURN_IF_ERROR(Merge(node.shape(i), {kAny}).status());
  node.AddOutput(node.dtype(0), {kAny});
  node.AddOutput(node.params<DType>(), {kAny});
  return {};
}

// Unique numbers values as it meets them, so with y in front those that y lacks come highest.
std::vector<Output> LowerListDiff(const Node& node) {
  const Output x = node.input(0), y = node.input(1);
  const std::vector<Output> numbers =
      SplitLike(Unique(Concat({y, x}, 0)).indices, {y, x}, Const(GraphOf(x), 0));
  const Output kept = Squeeze(Where(Greater(numbers[1], Max(numbers[0], 0))), {1});
  return {Gather(x, kept), Cast(kept, node.params.as<DType>())};
}

Status InferWhere(Inference& node) {
  node.AddOutput(kInt64, {kAny, node.shape(0).rank()});
  return {};
}

constexpr std::string_view kShapeJumps = "its result's shape jumps where two elements are equal";

constexpr OpDef UniqueOp(std::string_view name, std::string_view schema,
                         Status (*infer)(Inference&)) {
  return {.name = name,
          .schema = {schema, kAllDTypes},
          .parse = ParseIndexDType,
          .infer = infer,
          .traits = {.dynamic = true},
          .no_gradient = kShapeJumps};
}

constexpr OpDef kSearchOps[] = {
    {.name = "InTopKV2",
     .schema = "predictions: float32, targets: T, k: T -> precision: bool; T: type = int32",
     .infer = InferInTopK,
     .no_gradient = kGivesBools},
    {.name = "ListDiff",
     .schema = {"x: T, y: T -> out: T, idx: out_idx; out_idx: type = int32", kAllDTypes},
     .parse = ParseIndexDType,
     .infer = InferListDiff,
     .traits = {.dynamic = true},
     .lower = LowerListDiff,
     .no_gradient = kShapeJumps},
    {.name = "TopKV2",
     .schema = {"input: T, k: Tk -> values: T, indices: index_type; sorted: bool = true, Tk: type "
                "= int32, index_type: type = int32",
                kNumbers},
     .parse = ParseIndexDType,
     .infer = InferTopK,
     .shape_inputs = {1, 1},
     .gradient = TopKGradient},
    UniqueOp("Unique", "x: T -> y: T, idx: out_idx; out_idx: type = int32", InferUnique<false>),
    UniqueOp("UniqueWithCounts",
             "x: T -> y: T, idx: out_idx, count: out_idx; out_idx: type = int32",
             InferUnique<true>),
    {.name = "Where",
     .schema = {"input: T -> index: int64; T: type = bool", kNumbersAndBool},
     .infer = InferWhere,
     .traits = {.dynamic = true},
     .no_gradient = kGivesIntegers},
};

}  // namespace

std::span<const OpDef> SearchOps() { return kSearchOps; }

TopKResult TopK(const Input& x, const Input& k) {
  const std::vector<Output> outputs = AllOutputs(AddNode(OpNamed(kSearchOps, "TopKV2"), {x, k}), 2);
  return {outputs[0], outputs[1]};
}

Output InTopK(const Input& scores, const Input& targets, const Input& k) {
  return AddNode(OpNamed(kSearchOps, "InTopKV2"), {scores, targets, k});
}

UniqueResult Unique(const Input& x, DType index_dtype) {
  const std::vector<Output> outputs = AllOutputs(
      AddNode(OpNamed(kSearchOps, "UniqueWithCounts"), {x}, {{"out_idx", index_dtype}}), 3);
  return {outputs[0], outputs[1], outputs[2]};
}

Output Where(const Input& condition) { return AddNode(OpNamed(kSearchOps, "Where"), {condition}); }

}  // namespace weir
