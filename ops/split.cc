#include "weir/ops/split.h"

#include <algorithm>

#include "weir/graph/builder.h"
#include "weir/graph/sizes.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/families.h"
#include "weir/ops/geometry/params.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/op_rows.h"
#include "weir/ops/rearrange.h"

namespace weir {
namespace {

Params ParseSplit(AttrReader& attrs) { return Params::Of(ParseOutputCount(attrs, "num_split")); }

// Adds outputs like input `values`, but for their sizes along `axis`, which may be unknown.
void AddParts(Inference& node, int values, int axis, std::span<const int64_t> sizes) {
  Shape shape = axis == kAny ? Shape::UnknownSizes(node.shape(values).rank()) : node.shape(values);
  for (const int64_t size : sizes) {
    if (axis != kAny) shape.set(axis, size);
    node.AddOutput(node.dtype(values), shape);
  }
}

Status InferSplit(Inference& node) {
  const int count = node.params<int>();
  WEIR_ASSIGN_OR_RETURN(const int axis, AxisInput(node, 0, node.shape(1).rank()));
  const int64_t whole = axis == kAny ? kAny : node.shape(1)[axis];
  if (whole != kAny && whole % count != 0) {
    return InvalidArgument("the size ", whole, " does not divide into ", count, " equal parts");
  }
  AddParts(node, 1, axis, std::vector(count, whole == kAny ? kAny : whole / count));
  return {};
}

// Checks that the sizes make up `whole`, and fills in the one that is -1, if `whole` is known.
Status CompleteSizes(std::vector<int64_t>& sizes, int64_t whole) {
  if (std::ranges::min(sizes) < -1 || std::ranges::count(sizes, -1) > 1) {
    return InvalidArgument("the sizes ", ListToString(sizes),
                           " may have one -1 and no other negative");
  }
  int64_t total = 0;
  for (const int64_t size : sizes) {
    WEIR_ASSIGN_OR_RETURN(total, AddSizes(total, std::max<int64_t>(size, 0)));
  }
  const auto open = std::ranges::find(sizes, -1);
  if (whole == kAny) return {};
  if (open == sizes.end() ? total != whole : total > whole) {
    return InvalidArgument("the sizes ", ListToString(sizes), " do not add up to ", whole);
  }
  if (open != sizes.end()) *open = whole - total;
  return {};
}

Status InferSplitV(Inference& node) {
  const int count = node.params<int>();
  if (!node.shape(1).CompatibleWith({count})) {
    return InvalidArgument("the sizes must have the shape ", Shape{count}, ", one for each part");
  }
  WEIR_ASSIGN_OR_RETURN(const int axis, AxisInput(node, 2, node.shape(0).rank()));
  std::vector<int64_t> sizes(count, kAny);
  if (node.value(1) != nullptr) {
    sizes = ToIntegers(*node.value(1));
    WEIR_RETURN_IF_ERROR(CompleteSizes(sizes, axis == kAny ? kAny : node.shape(0)[axis]));
  }
  AddParts(node, 0, axis, sizes);
  return {};
}

Params ParseUnpack(AttrReader& attrs) {
  return Params::Of(PackParams{.axis = attrs.Get<int64_t>("axis"),
                               .count = ParseOutputCount(attrs, "num", /*least=*/0)});
}

Status InferUnpack(Inference& node) {
  const auto& [given_axis, count] = node.params<PackParams>();
  Shape shape = node.shape(0);
  if (shape.has_rank()) {
    WEIR_ASSIGN_OR_RETURN(const int axis, ResolveAxis(given_axis, shape.rank()));
    if (shape[axis] != kAny && shape[axis] != count) {
      return InvalidArgument("axis ", given_axis, " has the size ", shape[axis], ", not ", count);
    }
    shape = WithoutAxis(shape, axis);
  }
  for (int i = 0; i < count; ++i) node.AddOutput(node.dtype(0), shape);
  return {};
}

std::vector<Output> SplitGradient(const Backward& op) {
  return {Output(), Concat(op.dys(), op.x(0))};
}
std::vector<Output> SplitVGradient(const Backward& op) { return {Concat(op.dys(), op.x(2))}; }
std::vector<Output> UnpackGradient(const Backward& op) {
  return {Stack(op.dys(), op.params<PackParams>().axis)};
}

template <int kValue, int kAxis>
std::optional<Size> UnsplitSize(Sizes& sizes, const Node& node, int axis) {
  const std::optional<Size> along = sizes.ValueOf(node.inputs[kAxis]);
  const int rank = node.inputs[kValue].shape().rank();
  if (!along || !along->open.empty() || rank == kAny || along->number == axis ||
      along->number == axis - rank)
    return std::nullopt;
  return sizes.Of({node.inputs[kValue], axis});
}

constexpr OpDef kSplitOps[] = {
    {.name = "Split",
     .schema = {"split_dim: int32, value: T -> output: T*num_split", kAllDTypes},
     .parse = ParseSplit,
     .infer = InferSplit,
     .shape_inputs = {0, 0},
     .traits = {.outputs_alike = true},
     .size_of = UnsplitSize<1, 0>,
     .gradient = SplitGradient},
    {.name = "SplitV",
     .schema = {"value: T, size_splits: Tlen, split_dim: int32 -> output: T*num_split; Tlen: type "
                "= int64",
                kAllDTypes},
     .parse = ParseSplit,
     .infer = InferSplitV,
     .shape_inputs = {1, 2},
     .traits = {.outputs_alike = true},
     .size_of = UnsplitSize<0, 2>,
     .moved_inputs = {0, 0},
     .gradient = SplitVGradient},
    {.name = "Unpack",
     .schema = {"value: T -> output: T*num; axis: int = 0", kAllDTypes},
     .parse = ParseUnpack,
     .infer = InferUnpack,
     .gradient = UnpackGradient},
};

consteval const OpDef& SplitOp(std::string_view name) { return OpNamed(kSplitOps, name); }

}  // namespace

std::span<const OpDef> SplitOps() { return kSplitOps; }

std::vector<Output> Split(const Input& x, int count, const Input& axis) {
  return CountedOutputs(AddNode(SplitOp("Split"), {axis, x}, {{"num_split", int64_t{count}}}),
                        count);
}

std::vector<Output> SplitBySizes(const Input& x, const std::vector<int64_t>& sizes,
                                 const Input& axis) {
  const int64_t count = std::ssize(sizes);
  return CountedOutputs(AddNode(SplitOp("SplitV"), {x, sizes, axis}, {{"num_split", count}}),
                        count);
}

std::vector<Output> SplitLike(const Output& x, const std::vector<Output>& parts,
                              const Output& axis) {
  std::vector<Output> sizes(parts.size());
  std::ranges::transform(parts, sizes.begin(),
                         [&](const Output& part) { return SizesAlong(part, axis); });
  const int64_t count = std::ssize(parts);
  return CountedOutputs(
      AddNode(SplitOp("SplitV"), {x, Concat(sizes, 0), Cast(axis, kInt32)}, {{"num_split", count}}),
      count);
}

std::vector<Output> Unstack(const Input& x, int count, int64_t axis) {
  return CountedOutputs(AddNode(SplitOp("Unpack"), {x}, {{"num", int64_t{count}}, {"axis", axis}}),
                        count);
}

}  // namespace weir
