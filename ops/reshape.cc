#include "weir/ops/reshape.h"

#include <algorithm>
#include <utility>

#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/graph/node.h"
#include "weir/graph/sizes.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/families.h"
#include "weir/ops/geometry/axes.h"
#include "weir/ops/geometry/broadcast.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/list.h"
#include "weir/ops/op_rows.h"
#include "weir/ops/own_sizes.h"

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

Result<Shape> Fitted(const Shape& input, std::span<const int64_t> sizes) {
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

Result<Shape> ReshapedShape(const Inference& node) {
  // Old graphs give a single size as a scalar.
  const Shape list = node.shape(1).rank() == 0 ? Shape{1} : node.shape(1);
  WEIR_ASSIGN_OR_RETURN(const int rank, CheckPerAxis("the new shape", list, kAny));
  if (node.value(1) == nullptr) return Shape::UnknownSizes(rank);
  return Fitted(node.shape(0), ToIntegers(*node.value(1)));
}

// The size that a -1 at `axis` stands for, if the `others` cancel against those of `x`.
std::optional<Size> SizeLeftOver(Sizes& sizes, Value x, int axis,
                                 const std::vector<std::optional<Size>>& others) {
  if (!x.shape().has_rank()) return std::nullopt;
  std::vector<Size> open;
  Shape own, taken;
  for (int i = 0; i < x.shape().rank(); ++i) {
    Size size = sizes.Of({x, i});
    if (size.open.empty()) {
      own.push_back(size.number);
    } else {
      open.push_back(std::move(size));
    }
  }
  for (int i = 0; i < std::ssize(others); ++i) {
    if (i == axis) continue;
    if (!others[i] || others[i]->number < 0) return std::nullopt;
    if (others[i]->open.empty()) {
      taken.push_back(others[i]->number);
      continue;
    }
    const auto found = std::ranges::find(open, *others[i]);
    if (found == open.end()) return std::nullopt;
    open.erase(found);
  }
  const int64_t whole = own.num_elements(), part = taken.num_elements();
  if (whole <= 0 || part <= 0 || whole % part != 0) return std::nullopt;
  // With a second open size, both might be zero, and then any size would fit.
  if (open.size() == 1 && whole == part && own.rank() + 1 == x.shape().rank()) return open[0];
  return open.empty() ? std::optional(Size{whole / part}) : std::nullopt;
}

std::optional<Size> ReshapedSize(Sizes& sizes, const Node& node, int axis) {
  const auto listed = sizes.Elements(node.input(1));
  if (!listed || axis >= std::ssize(*listed) || (*listed)[axis].value != -1)
    return SizeAsListed(sizes, node, axis);
  std::vector<std::optional<Size>> all(listed->size());
  for (int i = 0; i < std::ssize(all); ++i) all[i] = SizeAsListed(sizes, node, i);
  return SizeLeftOver(sizes, node.inputs[0], axis, all);
}

std::optional<Size> SizeByOwnSizes(Sizes& sizes, const Node& node, int axis) {
  std::vector<std::optional<Size>> all;
  for (const auto [number, is_axis] : node.params.as<std::vector<NewSize>>())
    all.emplace_back(is_axis ? sizes.Of({node.inputs[0], static_cast<int>(number)}) : Size{number});
  return all[axis] == Size{-1} ? SizeLeftOver(sizes, node.inputs[0], axis, all) : all[axis];
}

// For an op that only adds or drops axes of size 1, and so keeps the open ones in order.
std::optional<Size> SizeInOrder(Sizes& sizes, const Node& node, int axis) {
  const Shape &input = node.inputs[0].shape(), &output = node.outputs[0].shape;
  if (std::ranges::count(input, kAny) != std::ranges::count(output, kAny)) return std::nullopt;
  int64_t earlier = std::count(output.begin(), output.begin() + axis, kAny);
  for (int i = 0; i < input.rank(); ++i) {
    if (input[i] == kAny && earlier-- == 0) return sizes.Of({node.inputs[0], i});
  }
  return std::nullopt;
}

Params ParseOwnSizes(AttrReader& attrs) {
  const auto numbers = attrs.Get<std::vector<int64_t>>("numbers");
  const auto is_axis = attrs.Get<std::vector<int64_t>>("is_axis");
  if (is_axis.size() != numbers.size()) attrs.Fail("is_axis", "must be as long as 'numbers'");
  std::vector<NewSize> sizes(std::min(numbers.size(), is_axis.size()));
  for (size_t i = 0; i < sizes.size(); ++i) sizes[i] = {numbers[i], is_axis[i] != 0};
  return Params::Of(std::move(sizes));
}

Result<Shape> ShapeByOwnSizes(const Inference& node) {
  const Shape& input = node.shape(0);
  Shape sizes;
  for (const auto [number, is_axis] : node.params<std::vector<NewSize>>()) {
    if (is_axis && (number < 0 || number >= input.rank())) {
      return InvalidArgument("the input has no axis ", number);
    }
    if (number < kAny) return InvalidArgument("the new shape has a size below -1");
    sizes.push_back(is_axis ? input[static_cast<int>(number)] : number);
  }
  return input.known() ? Fitted(input, sizes.sizes()) : sizes;
}

Params ParseSqueeze(AttrReader& attrs) {
  return Params::Of(attrs.Get<std::vector<int64_t>>("squeeze_dims"));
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
  const Shape& input = node.shape(0);
  const int rank = input.has_rank() ? input.rank() + 1 : kAny;
  WEIR_ASSIGN_OR_RETURN(const int axis, AxisInput(node, 1, rank));
  return axis == kAny ? Shape::UnknownSizes(rank) : WithAxis(input, axis, 1);
}

Params ParseOutType(AttrReader& attrs) {
  return Params::Of(ParseDType(attrs, "out_type", kIndices, kInt32));
}

Status CheckFits(DType dtype, int64_t size) {
  if (dtype == kInt64 || std::in_range<int32_t>(size)) return {};
  return InvalidArgument("int32 cannot hold the size ", size);
}

// One output for each input.
Status InferShapes(Inference& node) {
  const DType dtype = node.params<DType>();
  for (int i = 0; i < node.num_inputs(); ++i) {
    for (const int64_t size : node.shape(i)) WEIR_RETURN_IF_ERROR(CheckFits(dtype, size));
    node.AddOutput(dtype, {node.shape(i).rank()});
  }
  return {};
}

std::vector<Output> LowerShapeN(const Node& node) {
  std::vector<Output> shapes(node.inputs.size());
  for (size_t i = 0; i < shapes.size(); ++i) {
    shapes[i] = ShapeOf(node.inputs[i].output(), node.params.as<DType>());
  }
  return shapes;
}

// A vector of variants is a list, which no kernel is shown.
std::vector<Output> LowerShapeOfVariants(const Node& node) {
  if (node.inputs[0].dtype() != kVariant || node.inputs[0].shape().rank() != 1) return {};
  return {Cast(ExpandDims(TensorListLength(node.input(0)), 0), node.params.as<DType>())};
}

Status InferSize(Inference& node) {
  node.AddOutput(node.params<DType>(), {});
  return CheckFits(node.params<DType>(), node.shape(0).num_elements());
}

Status InferRank(Inference& node) {
  node.AddOutput(kInt32, {});
  return {};
}

Result<Shape> BroadcastArgsShape(const Inference& node) {
  WEIR_ASSIGN_OR_RETURN(const int first, CheckPerAxis("a shape", node.shape(0), kAny));
  WEIR_ASSIGN_OR_RETURN(const int second, CheckPerAxis("a shape", node.shape(1), kAny));
  if (node.value(0) != nullptr && node.value(1) != nullptr) {
    WEIR_ASSIGN_OR_RETURN(const Shape a, ToShape("the shape", ToIntegers(*node.value(0))));
    WEIR_ASSIGN_OR_RETURN(const Shape b, ToShape("the shape", ToIntegers(*node.value(1))));
    WEIR_RETURN_IF_ERROR(Broadcast(a, b).status());
  }
  return Shape{first == kAny || second == kAny ? kAny : std::max(first, second)};
}

Status InferBroadcastAxes(Inference& node) {
  WEIR_RETURN_IF_ERROR(BroadcastArgsShape(node).status());
  for (const int i : {0, 1}) {
    const Tensor *own = node.value(i), *other = node.value(1 - i);
    node.AddOutput(node.dtype(0),
                   {own && other ? std::ssize(StretchedAxes(Shape(ToIntegers(*own)),
                                                            Shape(ToIntegers(*other))))
                                 : kAny});
  }
  return {};
}

Params ParseEnsureShape(AttrReader& attrs) {
  Shape shape = attrs.Get<Shape>("shape");
  if (std::ranges::any_of(shape, [](int64_t size) { return size < kAny; })) {
    attrs.Fail("shape", absl::StrCat("has a negative size: ", shape));
  }
  return Params::Of(std::move(shape));
}

Result<Shape> EnsuredShape(const Inference& node) {
  return Merge(node.shape(0), node.params<Shape>());
}

std::vector<Output> LowerToInput(const Node& node) { return {node.input(0)}; }

// Folding often makes a shape known that was not as the graph was built.
std::vector<Output> DropIfKnown(const Node& node) {
  if (node.inputs[0].shape() != node.outputs[0].shape) return {};
  return LowerToInput(node);
}

std::vector<Output> PassGradient(const Backward& op) { return {op.dy()}; }
std::vector<Output> ReshapeGradient(const Backward& op) { return {ReshapeLike(op.dy(), op.x())}; }

constexpr OpDef kReshapeOps[] = {
    {.name = "Reshape",
     .schema = {"tensor: T, shape: Tshape -> output: T; Tshape: type = int32", kAllDTypes},
     .infer = InferWithShape<ReshapedShape>,
     .shape_inputs = {1, 1},
     .traits = {.view = true},
     .size_of = ReshapedSize,
     .gradient = ReshapeGradient},
    {.name = "_ReshapeByOwnSizes",
     .schema = {"x: T -> y: T; numbers: [int], is_axis: [int]", kAllDTypes},
     .parse = ParseOwnSizes,
     .infer = InferWithShape<ShapeByOwnSizes>,
     .traits = {.view = true},
     .size_of = SizeByOwnSizes},
    {.name = "Squeeze",
     .schema = {"input: T -> output: T; squeeze_dims: [int] = []", kAllDTypes},
     .parse = ParseSqueeze,
     .infer = InferWithShape<SqueezedShape>,
     .traits = {.view = true},
     .size_of = SizeInOrder,
     .gradient = ReshapeGradient},
    {.name = "ExpandDims",
     .schema = {"input: T, dim: Tdim -> output: T; Tdim: type = int32", kAllDTypes},
     .infer = InferWithShape<ExpandedShape>,
     .shape_inputs = {1, 1},
     .traits = {.view = true},
     .size_of = SizeInOrder,
     .gradient = ReshapeGradient},
    {.name = "EnsureShape",
     .schema = {"input: T -> output: T; shape: shape", kAllDTypes},
     .parse = ParseEnsureShape,
     .infer = InferWithShape<EnsuredShape>,
     .traits = {.view = true},
     .size_of = SizeOfFirstInput,
     .lower = DropIfKnown,
     .gradient = PassGradient},
    {.name = "Snapshot",
     .schema = {"input: T -> output: T", kAllDTypes},
     .infer = InferLikeInput,
     .lower = LowerToInput,
     .gradient = PassGradient},
    {.name = "StopGradient",
     .schema = {"input: T -> output: T", kAllValues},
     .infer = InferLikeInput,
     .lower = LowerToInput,
     .gradient = ZeroGradient},
    {.name = "PreventGradient",
     .schema = {"input: T -> output: T; message: string = ''", kAllDTypes},
     .infer = InferLikeInput,
     .lower = LowerToInput,
     .no_gradient = "it is there to prevent one"},
    {.name = "Shape",
     .schema = {"input: T -> output: out_type; out_type: type = int32", kAllValues},
     .parse = ParseOutType,
     .infer = InferShapes,
     .traits = {.shape_only = true},
     .lower = LowerShapeOfVariants,
     .no_gradient = kGivesIntegers},
    {.name = "ShapeN",
     .schema = {"input: T*N -> output: out_type*N; out_type: type = int32", kAllDTypes},
     .parse = ParseOutType,
     .infer = InferShapes,
     .lower = LowerShapeN,
     .no_gradient = kGivesIntegers},
    {.name = "VariableShape",
     .schema = Schema::Unchecked("input: resource -> output: out_type; out_type: type = int32"),
     .parse = ParseOutType,
     .infer = InferShapes,
     .lower = LowerShapeN,
     .no_gradient = kGivesIntegers},
    {.name = "Size",
     .schema = {"input: T -> output: out_type; out_type: type = int32", kAllDTypes},
     .parse = ParseOutType,
     .infer = InferSize,
     .traits = {.shape_only = true},
     .no_gradient = kGivesIntegers},
    {.name = "Rank",
     .schema = {"input: T -> output: int32", kAllDTypes},
     .infer = InferRank,
     .traits = {.shape_only = true},
     .no_gradient = kGivesIntegers},
    {.name = "BroadcastArgs",
     .schema = "s0: T, s1: T -> r0: T; T: type = int32",
     .infer = InferWithShape<BroadcastArgsShape>,
     .shape_inputs = {0, 1}},
    {.name = "BroadcastGradientArgs",
     .schema = "s0: T, s1: T -> r0: T, r1: T; T: type = int32",
     .infer = InferBroadcastAxes,
     .shape_inputs = {0, 1}},
};

consteval const OpDef& ReshapeOp(std::string_view name) { return OpNamed(kReshapeOps, name); }

}  // namespace

std::span<const OpDef> ReshapeOps() { return kReshapeOps; }

Output Reshape(const Input& x, const Input& shape) {
  return AddNode(ReshapeOp("Reshape"), {x, shape});
}

Output ReshapeByOwnSizes(const Input& x, std::span<const NewSize> sizes) {
  std::vector<int64_t> numbers, is_axis;
  for (const NewSize& size : sizes) {
    numbers.push_back(size.number);
    is_axis.push_back(size.is_axis);
  }
  return AddNode(ReshapeOp("_ReshapeByOwnSizes"), {x},
                 {{"numbers", numbers}, {"is_axis", is_axis}});
}

Output Squeeze(const Input& x, const std::vector<int64_t>& axes) {
  return AddNode(ReshapeOp("Squeeze"), {x}, {{"squeeze_dims", axes}});
}

Output ExpandDims(const Input& x, const Input& axis) {
  return AddNode(ReshapeOp("ExpandDims"), {x, axis});
}

Output ShapeOf(const Input& x, DType dtype) {
  return AddNode(ReshapeOp("Shape"), {x}, {{"out_type", dtype}});
}

Output NumElementsOf(const Input& x, DType dtype) {
  return AddNode(ReshapeOp("Size"), {x}, {{"out_type", dtype}});
}

Output RankOf(const Input& x) { return AddNode(ReshapeOp("Rank"), {x}); }

Output BroadcastArgs(const Input& a, const Input& b) {
  return AddNode(ReshapeOp("BroadcastArgs"), {a, b});
}

Output BroadcastAxes(const Output& sizes, const Output& other_sizes) {
  return AddNode(ReshapeOp("BroadcastGradientArgs"), {sizes, other_sizes});
}

Output EnsureShape(const Input& x, const Shape& shape) {
  return AddNode(ReshapeOp("EnsureShape"), {x}, {{"shape", shape}});
}

Output StopGradient(const Input& x) { return AddNode(ReshapeOp("StopGradient"), {x}); }

}  // namespace weir
