#include "weir/ops/slice.h"

#include <bit>
#include <limits>

#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/graph/sizes.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/families.h"
#include "weir/ops/geometry/axes.h"
#include "weir/ops/geometry/selection.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/op_rows.h"
#include "weir/ops/own_sizes.h"
#include "weir/ops/rearrange.h"

namespace weir {
namespace {

Result<Shape> SlicedShape(const Inference& node) {
  WEIR_ASSIGN_OR_RETURN(int rank, CheckPerAxis("begin", node.shape(1), node.shape(0).rank()));
  WEIR_ASSIGN_OR_RETURN(rank, CheckPerAxis("size", node.shape(2), rank));
  if (node.value(1) == nullptr || node.value(2) == nullptr) return Shape::UnknownSizes(rank);
  WEIR_ASSIGN_OR_RETURN(const Shape input, Merge(node.shape(0), Shape::UnknownSizes(rank)));
  WEIR_ASSIGN_OR_RETURN(const Selection selection,
                        Selection::OfSlice(input, *node.value(1), *node.value(2)));
  return selection.shape;
}

std::vector<Output> SliceGradient(const Backward& op) {
  const Output before = Cast(op.x(1), kInt32);
  return {Pad(op.dy(), Stack({before, SizesOf(op.x()) - SizesOf(op.dy()) - before}, 1))};
}

struct Mask {
  std::string_view attr;
  int64_t StridedSliceOptions::* field;
};

constexpr Mask kMasks[] = {
    {"begin_mask", &StridedSliceOptions::begin_mask},
    {"end_mask", &StridedSliceOptions::end_mask},
    {"ellipsis_mask", &StridedSliceOptions::ellipsis_mask},
    {"new_axis_mask", &StridedSliceOptions::new_axis_mask},
    {"shrink_axis_mask", &StridedSliceOptions::shrink_axis_mask},
};

Params ParseStridedSlice(AttrReader& attrs) {
  StridedSliceOptions options;
  for (const Mask& mask : kMasks) options.*mask.field = attrs.Get<int64_t>(mask.attr);
  if (std::popcount(static_cast<uint64_t>(options.ellipsis_mask)) > 1) {
    attrs.Fail("ellipsis_mask", absl::StrCat("has more than one bit set: ", options.ellipsis_mask));
  }
  return Params::Of(options);
}

// What the subscript in inputs 1 to 3 takes from a tensor of the shape `whole`.
Result<Shape> PartOf(const Shape& whole, const Inference& node) {
  WEIR_ASSIGN_OR_RETURN(int length, CheckPerAxis("begin", node.shape(1), kAny));
  WEIR_ASSIGN_OR_RETURN(length, CheckPerAxis("end", node.shape(2), length));
  WEIR_RETURN_IF_ERROR(CheckPerAxis("strides", node.shape(3), length).status());
  const Tensor *begin = node.value(1), *end = node.value(2), *strides = node.value(3);
  if (!whole.has_rank() || !begin || !end || !strides) return Shape::UnknownRank();
  WEIR_ASSIGN_OR_RETURN(
      const Selection selection,
      Selection::OfStridedSlice(whole, *begin, *end, *strides, node.params<StridedSliceOptions>()));
  return selection.shape;
}

Result<Shape> StridedShape(const Inference& node) { return PartOf(node.shape(0), node); }

std::optional<Size> UnslicedSize(Sizes& sizes, const Node& node, int axis) {
  return KeepsAxisWhole(sizes, node, axis) ? std::optional(sizes.Of({node.inputs[0], axis}))
                                           : std::nullopt;
}

// StridedSliceGrad(shape, begin, end, strides, dy) puts dy into that part of zeros of that shape.
Result<Shape> UnslicedShape(const Inference& node) {
  WEIR_ASSIGN_OR_RETURN(Shape whole, ShapeFrom(node, 0));
  WEIR_ASSIGN_OR_RETURN(const Shape part, PartOf(whole, node));
  if (part.CompatibleWith(node.shape(4))) return whole;
  return InvalidArgument("the gradient must have the shape ", part);
}

Attrs SliceAttrs(const StridedSliceOptions& options) {
  Attrs attrs;
  for (const Mask& mask : kMasks) attrs.emplace(mask.attr, options.*mask.field);
  return attrs;
}

std::vector<Output> UnsliceGradient(const Backward& op) {
  const auto& options = op.params<StridedSliceOptions>();
  return EachWanted(op,
                    [&](int) { return StridedSlice(op.dy(), op.x(1), op.x(2), op.x(3), options); });
}

constexpr OpDef kStridedSliceGrad = {
    .name = "StridedSliceGrad",
    .schema = {"shape: Index, begin: Index, end: Index, strides: Index, dy: T -> output: T; "
               "begin_mask: int = 0, end_mask: int = 0, ellipsis_mask: int = 0, new_axis_mask: int "
               "= 0, shrink_axis_mask: int = 0",
               kIndices, kNumbersAndBool},
    .parse = ParseStridedSlice,
    .infer = InferWithShape<UnslicedShape, 4>,
    .shape_inputs = {0, 3},
    .gradient = UnsliceGradient};

std::vector<Output> StridedSliceGradient(const Backward& op) {
  const Output sizes = Cast(SizesOf(op.x()), op.x(1).dtype());
  return {AddNode(kStridedSliceGrad, {sizes, op.x(1), op.x(2), op.x(3), op.dy()},
                  SliceAttrs(op.params<StridedSliceOptions>()))};
}

constexpr OpDef kSliceOps[] = {
    {.name = "Slice",
     .schema = {"input: T, begin: Index, size: Index -> output: T", kAllDTypes},
     .infer = InferWithShape<SlicedShape>,
     .shape_inputs = {1, 2},
     .moved_inputs = {0, 0},
     .gradient = SliceGradient},
    {.name = "StridedSlice",
     .schema = {"input: T, begin: Index, end: Index, strides: Index -> output: T; begin_mask: int "
                "= 0, end_mask: int = 0, ellipsis_mask: int = 0, new_axis_mask: int = 0, "
                "shrink_axis_mask: int = 0",
                kAllDTypes},
     .parse = ParseStridedSlice,
     .infer = InferWithShape<StridedShape>,
     .shape_inputs = {1, 3},
     .size_of = UnslicedSize,
     .moved_inputs = {0, 0},
     .gradient = StridedSliceGradient},
    kStridedSliceGrad,
};

consteval const OpDef& SliceOp(std::string_view name) { return OpNamed(kSliceOps, name); }

}  // namespace

bool KeepsAxisWhole(Sizes& sizes, const Node& slice, int axis) {
  const auto& masks = slice.params.as<StridedSliceOptions>();
  if ((masks.ellipsis_mask | masks.new_axis_mask | masks.shrink_axis_mask) != 0) return false;
  const auto begin = sizes.Elements(slice.input(1)), end = sizes.Elements(slice.input(2)),
             strides = sizes.Elements(slice.input(3));
  if (!begin || !end || !strides || std::ssize(*begin) > slice.inputs[0].shape().rank())
    return false;
  if (axis >= std::ssize(*begin)) return true;
  const std::optional<Size>& last = (*end)[axis].size;
  const bool from_first = (masks.begin_mask >> axis & 1) != 0 || (*begin)[axis].value == 0;
  const bool to_last = (masks.end_mask >> axis & 1) != 0 ||
                       (*end)[axis].value == std::numeric_limits<int64_t>::max() ||
                       (last && IsAtLeast(*last, sizes.Of({slice.inputs[0], axis})));
  return from_first && to_last && (*strides)[axis].value == 1;
}

std::span<const OpDef> SliceOps() { return kSliceOps; }

Output Slice(const Input& x, const Input& begin, const Input& size) {
  return AddNode(SliceOp("Slice"), {x, begin, size});
}

Output StridedSlice(const Input& x, const Input& begin, const Input& end, const Input& strides,
                    const StridedSliceOptions& options) {
  return AddNode(SliceOp("StridedSlice"), {x, begin, end, strides}, SliceAttrs(options));
}

}  // namespace weir
