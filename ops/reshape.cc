#include "weir/ops/reshape.h"

#include <algorithm>
#include <utility>

#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/ops/axes.h"
#include "weir/ops/families.h"
#include "weir/ops/op_rows.h"

namespace weir {
namespace {

// The product of the sizes above zero, or kAny if it overflows.
int64_t PositiveProduct(const Shape& shape) {
  Shape positive;
  for (const int64_t size : shape) {
    if (size > 0) positive.push_back(size);
  }
  return positive.num_elements();
}

Result<Shape> ReshapedShape(const Inference& node) {
  // Old graphs give a single size as a scalar.
  const Shape list = node.shape(1).rank() == 0 ? Shape{1} : node.shape(1);
  WEIR_ASSIGN_OR_RETURN(const int rank, CheckPerAxis("the new shape", list, kAny));
  if (node.value(1) == nullptr) return Shape::UnknownSizes(rank);

  const std::vector<int64_t> sizes = ToIntegers(*node.value(1));
  const auto fail = [&](const auto&... problem) {
    return InvalidArgument("the new shape ", ListToString(sizes), " ", problem...);
  };
  if (std::ranges::any_of(sizes, [](int64_t size) { return size < -1; })) {
    return fail("has a size below -1");
  }
  if (std::ranges::count(sizes, -1) > 1) return fail("has more than one -1");
  Shape shape(sizes);
  const int64_t product = PositiveProduct(shape);
  if (product == kAny) return fail("is too large");

  const Shape& input = node.shape(0);
  if (!input.known()) return shape;
  if (const auto open = std::ranges::find(sizes, -1); open != sizes.end()) {
    // Beside a zero any size would fit. TensorFlow then matches the sizes that are not zero.
    const bool empty = std::ranges::count(sizes, 0) != 0;
    shape.set(open - sizes.begin(),
              (empty ? PositiveProduct(input) : input.num_elements()) / product);
  }
  if (shape.num_elements() != input.num_elements()) {
    return fail("does not fit ", Counted(input.num_elements(), "element"));
  }
  return shape;
}

Params ParseSqueeze(AttrReader& attrs) {
  return Params::Of(attrs.Optional<std::vector<int64_t>>("squeeze_dims", {}));
}

Result<Shape> SqueezedShape(const Inference& node) {
  const Shape& input = node.shape(0);
  const auto& axes = node.params<std::vector<int64_t>>();
  if (!input.has_rank() || (axes.empty() && !input.known())) return Shape::UnknownRank();
  std::vector<bool> chosen(input.rank());
  for (const int64_t given : axes) {  // Unlike other ops, this one lets an axis come twice.
    WEIR_ASSIGN_OR_RETURN(const int axis, ResolveAxis(given, input.rank()));
    if (input[axis] != 1 && input[axis] != kAny) {
      return InvalidArgument("axis ", given, " has the size ", input[axis], ", not 1");
    }
    chosen[axis] = true;
  }
  Shape shape;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (axes.empty() ? input[axis] != 1 : !chosen[axis]) shape.push_back(input[axis]);
  }
  return shape;
}

Result<Shape> ExpandedShape(const Inference& node) {
  WEIR_RETURN_IF_ERROR(CheckOneElement("the axis", node.shape(1)));
  const Shape& input = node.shape(0);
  if (!input.has_rank()) return input;
  if (node.value(1) == nullptr) return Shape::UnknownSizes(input.rank() + 1);
  WEIR_ASSIGN_OR_RETURN(const int axis,
                        ResolveAxis(ToIntegers(*node.value(1))[0], input.rank() + 1));
  return WithAxis(input, axis, 1);
}

Params ParseShape(AttrReader& attrs) {
  const DType dtype = attrs.Optional("out_type", kInt32);
  if (!kIndices.contains(dtype)) {
    attrs.Fail("out_type", absl::StrCat("is ", dtype, " but must be ", kIndices.ToString()));
  }
  return Params::Of(dtype);
}

Status InferShape(Inference& node) {
  const DType dtype = node.params<DType>();
  for (const int64_t size : node.shape(0)) {
    if (dtype == kInt32 && !std::in_range<int32_t>(size)) {
      return InvalidArgument("int32 cannot hold the size ", size);
    }
  }
  node.AddOutput(dtype, {node.shape(0).rank()});
  return {};
}

constexpr OpDef kOps[] = {
    {.name = "Reshape",
     .arity = 2,
     .types = {{kAnyInput, {"Tshape", kIndices, {1, 1}}}},
     .infer = InferWithShape<ReshapedShape>,
     .shape_inputs = {1, 1},
     .traits = {.view = true}},
    {.name = "Squeeze",
     .types = {kAnyInput},
     .parse = ParseSqueeze,
     .infer = InferWithShape<SqueezedShape>,
     .traits = {.view = true}},
    {.name = "ExpandDims",
     .arity = 2,
     .types = {{kAnyInput, {"Tdim", kIndices, {1, 1}}}},
     .infer = InferWithShape<ExpandedShape>,
     .shape_inputs = {1, 1},
     .traits = {.view = true}},
    {.name = "Shape",
     .types = {kAnyInput},
     .parse = ParseShape,
     .infer = InferShape,
     .traits = {.shape_only = true}},
};

consteval const OpDef& Op(std::string_view name) { return OpNamed(kOps, name); }

}  // namespace

std::span<const OpDef> ReshapeOps() { return kOps; }

Output Reshape(const Input& x, const Input& shape) { return AddNode(Op("Reshape"), {x, shape}); }

Output Squeeze(const Input& x, const std::vector<int64_t>& axes) {
  return AddNode(Op("Squeeze"), {x}, {{"squeeze_dims", axes}});
}

Output ExpandDims(const Input& x, const Input& axis) {
  return AddNode(Op("ExpandDims"), {x, axis});
}

Output ShapeOf(const Input& x, DType dtype) {
  return AddNode(Op("Shape"), {x}, {{"out_type", dtype}});
}

}  // namespace weir
