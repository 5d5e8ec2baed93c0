#include "weir/ops/repeat.h"

#include "weir/graph/builder.h"
#include "weir/graph/numbers.h"
#include "weir/graph/sizes.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/elementwise_rows.h"
#include "weir/ops/families.h"
#include "weir/ops/list_rows.h"
#include "weir/ops/positional.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reduce.h"
#include "weir/ops/reshape.h"

namespace weir {
namespace {

// The shape that input `position` lists, as far as it is known.
Result<Shape> ListedShape(const Inference& node, int position) {
  const Shape list = node.shape(position).rank() == 0 ? Shape{1} : node.shape(position);
  WEIR_ASSIGN_OR_RETURN(const int rank, CheckPerAxis("the shape", list, kAny));
  if (node.value(position) == nullptr) return Shape::UnknownSizes(rank);
  return ToShape("the shape", ToIntegers(*node.value(position)));
}

Result<Shape> FilledShape(const Inference& node) {
  WEIR_RETURN_IF_ERROR(CheckOneElement("the value", node.shape(1)));
  return ListedShape(node, 0);
}

Result<Shape> ExtendedShape(const Inference& node) {
  WEIR_ASSIGN_OR_RETURN(Shape target, ListedShape(node, 1));
  const Result<Shape> both = Broadcast(node.shape(0), target);
  if (both.ok() && both->CompatibleWith(target)) return target;
  return InvalidArgument(node.shape(0), " does not broadcast to ", target);
}

Result<Shape> TiledShape(const Inference& node) {
  const Shape& input = node.shape(0);
  WEIR_ASSIGN_OR_RETURN(const int rank, CheckPerAxis("multiples", node.shape(1), input.rank()));
  if (node.value(1) == nullptr) return Shape::UnknownSizes(rank);
  WEIR_ASSIGN_OR_RETURN(Shape shape, ToShape("the multiples", ToIntegers(*node.value(1))));
  for (int axis = 0; axis < rank; ++axis) {
    WEIR_ASSIGN_OR_RETURN(const int64_t size, MultiplySizes(input[axis], shape[axis]));
    shape.set(axis, size);
  }
  return shape;
}

Output FillLike(const Output& x, Tensor value) {
  return EnsureShape(Fill(ShapeOf(x, kInt64), std::move(value)), x.shape());
}

Output FillWithZeros(const Output& x) {
  return x.dtype() == kVariant ? ZerosLikeList(x) : FillLike(x, Tensor::Zeros(x.dtype(), {}));
}

Output FillWithOnes(const Output& x) {
  const Result<Tensor> one = ConvertNumbers(Tensor::Scalar(true), x.dtype());
  return one.ok() ? FillLike(x, *one) : Output(one.status());
}

std::vector<Output> FillGradient(const Backward& op) {
  return {Output(), ReshapeLike(SumOfAll(op.dy()), op.x(1))};
}

std::vector<Output> BroadcastGradient(const Backward& op) {
  return {SumToShapeOf(op.dy(), op.x())};
}

// Each axis becomes two, of which the first counts the copies.
std::vector<Output> TileGradient(const Backward& op) {
  const Output sizes = Reshape(Stack({Cast(op.x(1), kInt32), SizesOf(op.x())}, 1), {-1});
  return {Sum(Reshape(op.dy(), sizes), Range(0, 2 * NumAxesOf(op.x()), 2))};
}

std::optional<Size> UntiledSize(Sizes& sizes, const Node& node, int axis) {
  const auto multiples = sizes.Elements(node.input(1));
  const bool once = multiples && axis < std::ssize(*multiples) && (*multiples)[axis].value == 1;
  return once ? SizeOfFirstInput(sizes, node, axis) : std::nullopt;
}

constexpr OpDef kRepeatOps[] = {
    {.name = "Fill",
     .schema = {"dims: index_type, value: T -> output: T; index_type: type = int32", kIndices,
                kAllDTypes},
     .infer = InferWithShape<FilledShape, 1>,
     .shape_inputs = {0, 0},
     .size_of = SizeAsListed,
     .gradient = FillGradient},
    {.name = "ZerosLike",
     .schema = {"x: T -> y: T", kAllValues},
     .infer = InferLikeInput,
     .lower = From<FillWithZeros>,
     .gradient = ZeroGradient},
    {.name = "OnesLike",
     .schema = {"x: T -> y: T", kNumbersAndBool},
     .infer = InferLikeInput,
     .lower = From<FillWithOnes>,
     .gradient = ZeroGradient},
    {.name = "BroadcastTo",
     .schema = {"input: T, shape: Tidx -> output: T; Tidx: type = int32", kAllDTypes},
     .infer = InferWithShape<ExtendedShape>,
     .shape_inputs = {1, 1},
     .size_of = SizeAsListed,
     .gradient = BroadcastGradient},
    {.name = "Tile",
     .schema = {"input: T, multiples: Tmultiples -> output: T; Tmultiples: type = int32",
                kAllDTypes},
     .infer = InferWithShape<TiledShape>,
     .shape_inputs = {1, 1},
     .size_of = UntiledSize,
     .gradient = TileGradient},
};

consteval const OpDef& RepeatOp(std::string_view name) { return OpNamed(kRepeatOps, name); }

}  // namespace

std::span<const OpDef> RepeatOps() { return kRepeatOps; }

Output Fill(const Input& shape, const Input& value) {
  return AddNode(RepeatOp("Fill"), {shape, value});
}

Output ZerosLike(const Input& x) { return AddNode(RepeatOp("ZerosLike"), {x}); }
Output OnesLike(const Input& x) { return AddNode(RepeatOp("OnesLike"), {x}); }

Output BroadcastTo(const Input& x, const Input& shape) {
  return AddNode(RepeatOp("BroadcastTo"), {x, shape});
}

Output Tile(const Input& x, const Input& multiples) {
  return AddNode(RepeatOp("Tile"), {x, multiples});
}

}  // namespace weir
