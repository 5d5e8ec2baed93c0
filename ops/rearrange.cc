#include "weir/ops/rearrange.h"

#include <algorithm>

#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/graph/node.h"
#include "weir/graph/sizes.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/families.h"
#include "weir/ops/gather.h"
#include "weir/ops/geometry/axes.h"
#include "weir/ops/geometry/params.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/math.h"
#include "weir/ops/op_rows.h"
#include "weir/ops/positional.h"
#include "weir/ops/reduce.h"
#include "weir/ops/repeat.h"
#include "weir/ops/reshape.h"
#include "weir/ops/scan.h"
#include "weir/ops/slice.h"
#include "weir/ops/split.h"

namespace weir {
namespace {

// All the inputs but the axis are parts.
Result<Shape> JoinedShape(const Inference& node, int first, int axis_input) {
  const int end = first + node.num_inputs() - 1;
  int rank = kAny;
  for (int i = first; i < end; ++i) rank = std::max(rank, node.shape(i).rank());
  if (rank == 0) return InvalidArgument("scalars have no axis to be joined along");
  WEIR_ASSIGN_OR_RETURN(const int axis, AxisInput(node, axis_input, rank));
  if (axis == kAny) return Shape::UnknownSizes(rank);

  Shape shape = Shape::UnknownSizes(rank);
  int64_t total = 0;
  for (int i = first; i < end; ++i) {
    Result<Shape> merged = Merge(shape, node.shape(i));
    if (!merged.ok()) {
      return InvalidArgument("input ", i, " is ", node.shape(i), " but must be ", shape,
                             " to be joined along axis ", axis);
    }
    shape = *std::move(merged);
    WEIR_ASSIGN_OR_RETURN(total, AddSizes(total, shape[axis]));
    shape.set(axis, kAny);
  }
  shape.set(axis, total);
  return shape;
}

Result<Shape> ConcatShape(const Inference& node) {
  return JoinedShape(node, /*first=*/0, /*axis_input=*/node.num_inputs() - 1);
}

std::vector<Output> ConcatGradient(const Backward& op) {
  std::vector<Output> parts(op.num_inputs() - 1);
  for (int i = 0; i < std::ssize(parts); ++i) parts[i] = op.x(i);
  return SplitLike(op.dy(), parts, op.x(op.num_inputs() - 1));
}

// The old Concat has its axis first.
Status InferOldConcat(Inference& node) {
  WEIR_ASSIGN_OR_RETURN(Shape shape, JoinedShape(node, /*first=*/1, /*axis_input=*/0));
  node.AddOutput(node.dtype(1), std::move(shape));
  return {};
}

std::vector<Output> LowerOldConcat(const Node& node) {
  std::vector<Output> parts(node.inputs.size() - 1);
  for (int i = 0; i < std::ssize(parts); ++i) parts[i] = node.input(i + 1);
  return {Concat(parts, node.input(0))};
}

// ConcatOffset(axis, shapes...) gives the subscript at which each part starts.
Status InferOffsets(Inference& node) {
  WEIR_RETURN_IF_ERROR(CheckOneElement("the axis", node.shape(0)));
  int rank = kAny;
  for (int i = 1; i < node.num_inputs(); ++i) {
    WEIR_ASSIGN_OR_RETURN(rank, CheckPerAxis("each shape", node.shape(i), rank));
  }
  for (int i = 1; i < node.num_inputs(); ++i) node.AddOutput(node.dtype(1), {rank});
  return {};
}

std::vector<Output> LowerOffsets(const Node& node) {
  std::vector<Output> shapes(node.outputs.size());
  for (int i = 0; i < std::ssize(shapes); ++i) shapes[i] = node.input(i + 1);
  const Output rank = NumElementsOf(shapes[0]), axis = node.input(0);
  // Unlike OneHot, Gather refuses an axis that is out of range.
  const Output from_front = Gather(FloorMod(Range(-rank, rank), rank), axis + rank);
  const Output along_axis = Cast(OneHot(from_front, rank, 1, 0), shapes[0].dtype());
  return Unstack(Cumsum(Stack(shapes) * along_axis, 0, {.exclusive = true}),
                 static_cast<int>(shapes.size()));
}

Params ParsePack(AttrReader& attrs) {
  return Params::Of(PackParams{.axis = attrs.Get<int64_t>("axis")});
}

Result<Shape> PackedShape(const Inference& node) {
  WEIR_ASSIGN_OR_RETURN(Shape shape, CommonShape(node));
  if (!shape.has_rank()) return shape;
  WEIR_ASSIGN_OR_RETURN(const int axis,
                        ResolveAxis(node.params<PackParams>().axis, shape.rank() + 1));
  return WithAxis(shape, axis, node.num_inputs());
}

std::vector<Output> PackGradient(const Backward& op) {
  return Unstack(op.dy(), op.num_inputs(), op.params<PackParams>().axis);
}

Result<Shape> PaddedShape(const Inference& node) {
  const Shape &input = node.shape(0), &paddings = node.shape(1);
  if (!paddings.CompatibleWith({input.rank(), 2})) {
    return InvalidArgument("the paddings must have the shape ", Shape{input.rank(), 2});
  }
  if (node.num_inputs() == 3 && !node.shape(2).CompatibleWith({})) {
    return InvalidArgument("the value to pad with must be a scalar");
  }
  WEIR_ASSIGN_OR_RETURN(const int rank, CheckPerAxis("paddings", {paddings[0]}, input.rank()));
  if (node.value(1) == nullptr) return Shape::UnknownSizes(rank);

  const std::vector<int64_t> amounts = ToIntegers(*node.value(1));
  Shape shape;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t before = amounts[2 * axis], after = amounts[2 * axis + 1];
    if (before < 0 || after < 0) {
      return InvalidArgument("axis ", axis, " has a negative padding: ", before, " before and ",
                             after, " after");
    }
    WEIR_ASSIGN_OR_RETURN(const int64_t both, AddSizes(before, after));
    WEIR_ASSIGN_OR_RETURN(const int64_t size, AddSizes(input[axis], both));
    shape.push_back(size);
  }
  return shape;
}

std::vector<Output> LowerToPadV2(const Node& node) {
  return {Pad(node.input(0), node.input(1), Tensor::Zeros(node.inputs[0].dtype(), {}))};
}

std::vector<Output> PadGradient(const Backward& op) {
  const Output x = op.x(0), paddings = op.x(1);
  return EachWanted(op, [&](int i) {
    if (i == 2) return SumOfAll(Pad(ZerosLike(x), paddings, 1) * op.dy());
    return Slice(op.dy(), Cast(Gather(paddings, 0, {.axis = 1}), kInt32), SizesOf(x));
  });
}

Params ParseMirrorPad(AttrReader& attrs) {
  const auto mode = attrs.Get<std::string>("mode");
  if (mode != "REFLECT" && mode != "SYMMETRIC") {
    attrs.Fail("mode", absl::StrCat("is '", mode, "' but must be REFLECT or SYMMETRIC"));
  }
  return Params::Of(mode == "REFLECT" ? kReflect : kSymmetric);
}

Result<Shape> MirroredShape(const Inference& node) {
  WEIR_ASSIGN_OR_RETURN(Shape shape, PaddedShape(node));
  if (node.value(1) == nullptr) return shape;
  const std::vector<int64_t> amounts = ToIntegers(*node.value(1));
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int64_t size = node.shape(0)[axis];
    const int64_t most =
        std::max<int64_t>(node.params<MirrorMode>() == kReflect ? size - 1 : size, 0);
    const int64_t amount = std::max(amounts[2 * axis], amounts[2 * axis + 1]);
    if (size != kAny && amount > most) {
      return InvalidArgument("axis ", axis, " is padded by ", amount, " but can mirror only ",
                             most);
    }
  }
  return shape;
}

// MirrorPadGrad(dy, paddings) has the shape that MirrorPad was given.
Result<Shape> UnpaddedShape(const Inference& node) {
  WEIR_ASSIGN_OR_RETURN(Shape shape, PaddedShape(node));
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == kAny) continue;
    const int64_t size = node.shape(0)[axis], margins = shape[axis] - size;
    if (margins > size)
      return InvalidArgument("axis ", axis, " cannot have a padding of ", margins);
    shape.set(axis, size - margins);
  }
  return shape;
}

std::vector<Output> LowerMirrorPadGrad(const Node& node) {
  const Output dy = node.input(0), paddings = node.input(1);
  const Output sizes = SizesOf(dy) - Cast(Sum(paddings, 1), kInt32);
  const auto pad = [&](const Output& positions) {
    return MirrorPad(positions, paddings, node.params.as<MirrorMode>());
  };
  return {Reshape(SumToSources(dy, sizes, pad), sizes)};
}

std::vector<Output> PadAgain(const Backward& op) {
  return {MirrorPad(op.dy(), op.x(1), op.params<MirrorMode>())};
}

std::optional<Size> JoinedSize(Sizes& sizes, const Node& node, int axis) {
  const int rank = node.outputs[0].shape.rank();
  const ConstantPtr& along = node.inputs.back().constant();
  if (along == nullptr || !along->held()) return std::nullopt;
  if ((ToIntegers(*along->held())[0] + rank) % rank != axis)
    return SizeOfFirstInput(sizes, node, axis);
  std::optional<Size> sum = Size();
  for (const Value& part : std::span(node.inputs).first(node.inputs.size() - 1)) {
    if (sum) sum = part.shape().rank() == rank ? *sum + sizes.Of({part, axis}) : std::nullopt;
  }
  return sum;
}

std::optional<Size> TransposedSize(Sizes& sizes, const Node& node, int axis) {
  const int rank = node.inputs[0].shape().rank();
  const ConstantPtr& order = node.inputs[1].constant();
  if (order == nullptr || !order->held() || rank == kAny) return std::nullopt;
  return sizes.Of(
      {node.inputs[0], static_cast<int>(ToIntegers(*order->held())[axis] + rank) % rank});
}

constexpr OpDef kMirrorPadGrad = {
    .name = "MirrorPadGrad",
    .schema = {"input: T, paddings: Tpaddings -> output: T; Tpaddings: type = int32, mode: string",
               kNumbers},
    .parse = ParseMirrorPad,
    .infer = InferWithShape<UnpaddedShape>,
    .shape_inputs = {1, 1},
    .lower = LowerMirrorPadGrad,
    .gradient = PadAgain};

std::vector<Output> MirrorPadGradient(const Backward& op) {
  return {AddNode(kMirrorPadGrad, {op.dy(), op.x(1)}, AttrsOf(op.node(), {"mode"}))};
}

Status InferReverse(Inference& node) {
  if (!node.shape(1).CompatibleWith({kAny})) return InvalidArgument("the axes must be a vector");
  if (node.shape(0).has_rank() && node.value(1) != nullptr) {
    WEIR_RETURN_IF_ERROR(MarkAxes(ToIntegers(*node.value(1)), node.shape(0).rank()).status());
  }
  return InferLikeInput(node);
}

Status InferRoll(Inference& node) {
  if (node.shape(1).rank() > 1 || !node.shape(1).CompatibleWith(node.shape(2))) {
    return InvalidArgument("the shifts and the axes must be two scalars or vectors of one length");
  }
  if (node.shape(0).has_rank() && node.value(2) != nullptr) {
    for (const int64_t axis : ToIntegers(*node.value(2))) {
      WEIR_RETURN_IF_ERROR(ResolveAxis(axis, node.shape(0).rank()).status());
    }
  }
  return InferLikeInput(node);
}

Result<Shape> TransposedShape(const Inference& node) {
  const Shape& input = node.shape(0);
  WEIR_ASSIGN_OR_RETURN(const int rank,
                        CheckPerAxis("the permutation", node.shape(1), input.rank()));
  if (node.value(1) == nullptr) return Shape::UnknownSizes(rank);
  const std::vector<int64_t> permutation = ToIntegers(*node.value(1));
  WEIR_RETURN_IF_ERROR(MarkAxes(permutation, rank).status());
  Shape shape;
  for (const int64_t axis : permutation) shape.push_back(input[*ResolveAxis(axis, rank)]);
  return shape;
}

std::vector<Output> ReverseGradient(const Backward& op) { return {Reverse(op.dy(), op.x(1))}; }
std::vector<Output> RollGradient(const Backward& op) { return {Roll(op.dy(), -op.x(1), op.x(2))}; }

std::vector<Output> TransposeGradient(const Backward& op) {
  return {Transpose(op.dy(), InvertPermutation(ResolvedAxes(op.x(1), op.x())))};
}

constexpr OpDef kRearrangeOps[] = {
    {.name = "ConcatV2",
     .schema = {"values: T*N, axis: Tidx -> output: T; Tidx: type = int32", kAllDTypes},
     .infer = InferWithShape<ConcatShape>,
     .shape_inputs = {-1, -1},
     .size_of = JoinedSize,
     .moved_inputs = {0, -2},
     .gradient = ConcatGradient},
    {.name = "Concat",
     .schema = {"concat_dim: int32, values: T*N -> output: T", kAllDTypes},
     .infer = InferOldConcat,
     .shape_inputs = {0, 0},
     .lower = LowerOldConcat,
     .gradient = ThroughLowering},
    {.name = "ConcatOffset",
     .schema =
         "concat_dim: int32, shape: shape_type*N -> offset: shape_type*N; shape_type: type = int32",
     .infer = InferOffsets,
     .lower = LowerOffsets},
    {.name = "Pack",
     .schema = {"values: T*N -> output: T; axis: int = 0", kAllDTypes},
     .parse = ParsePack,
     .infer = InferWithShape<PackedShape>,
     .moved_inputs = {0, -1},
     .gradient = PackGradient},
    {.name = "Pad",
     .schema = {"input: T, paddings: Tpaddings -> output: T; Tpaddings: type = int32", kAllDTypes},
     .infer = InferWithShape<PaddedShape>,
     .shape_inputs = {1, 1},
     .lower = LowerToPadV2,
     .gradient = PadGradient},
    {.name = "PadV2",
     .schema =
         {"input: T, paddings: Tpaddings, constant_values: T -> output: T; Tpaddings: type = int32",
          kAllDTypes},
     .infer = InferWithShape<PaddedShape>,
     .shape_inputs = {1, 1},
     .gradient = PadGradient},
    {.name = "MirrorPad",
     .schema = {"input: T, paddings: Tpaddings -> output: T; Tpaddings: type = int32, mode: string",
                kAllDTypes},
     .parse = ParseMirrorPad,
     .infer = InferWithShape<MirroredShape>,
     .shape_inputs = {1, 1},
     .gradient = MirrorPadGradient},
    kMirrorPadGrad,
    {.name = "ReverseV2",
     .schema = {"tensor: T, axis: Tidx -> output: T; Tidx: type = int32", kAllDTypes},
     .infer = InferReverse,
     .shape_inputs = {1, 1},
     .gradient = ReverseGradient},
    {.name = "Roll",
     .schema = {"input: T, shift: Tshift, axis: Taxis -> output: T", kAllDTypes},
     .infer = InferRoll,
     .shape_inputs = {1, 2},
     .gradient = RollGradient},
    {.name = "Transpose",
     .schema = {"x: T, perm: Tperm -> y: T; Tperm: type = int32", kAllDTypes},
     .infer = InferWithShape<TransposedShape>,
     .shape_inputs = {1, 1},
     .size_of = TransposedSize,
     .gradient = TransposeGradient},
};

consteval const OpDef& RearrangeOp(std::string_view name) { return OpNamed(kRearrangeOps, name); }

Tensor MatrixOf(std::initializer_list<std::array<int64_t, 2>> rows) {
  std::vector<int64_t> flat;
  for (const auto& row : rows) flat.insert(flat.end(), row.begin(), row.end());
  return Tensor::Of(flat, {std::ssize(rows), 2});
}

}  // namespace

std::span<const OpDef> RearrangeOps() { return kRearrangeOps; }

Output Concat(const Inputs& values, const Input& axis) {
  std::vector<Input> inputs = values.items();
  if (inputs.size() == 1) return Identity(inputs[0]);  // TensorFlow's op needs two values.
  inputs.push_back(axis);
  return AddNode(RearrangeOp("ConcatV2"), inputs, {{"N", std::ssize(values.items())}});
}

Output Stack(const Inputs& values, int64_t axis) {
  return AddNode(RearrangeOp("Pack"), values.items(),
                 {{"N", std::ssize(values.items())}, {"axis", axis}});
}

Paddings::Paddings(std::initializer_list<std::array<int64_t, 2>> amounts)
    : matrix_(MatrixOf(amounts)) {}

Output Pad(const Input& x, const Paddings& paddings) {
  return AddNode(RearrangeOp("Pad"), {x, paddings.matrix()});
}

Output Pad(const Input& x, const Paddings& paddings, const Input& value) {
  return AddNode(RearrangeOp("PadV2"), {x, paddings.matrix(), value});
}

Output MirrorPad(const Input& x, const Paddings& paddings, MirrorMode mode) {
  return AddNode(RearrangeOp("MirrorPad"), {x, paddings.matrix()},
                 {{"mode", std::string(mode == kReflect ? "REFLECT" : "SYMMETRIC")}});
}

Output Reverse(const Input& x, const Input& axes) {
  return AddNode(RearrangeOp("ReverseV2"), {x, axes});
}

Output Roll(const Input& x, const Input& shifts, const Input& axes) {
  return AddNode(RearrangeOp("Roll"), {x, shifts, axes});
}

Output Transpose(const Input& x, const Input& permutation) {
  return AddNode(RearrangeOp("Transpose"), {x, permutation});
}

}  // namespace weir
