#include "weir/ops/positional.h"

#include <cmath>

#include "weir/graph/builder.h"
#include "weir/graph/node.h"
#include "weir/graph/sizes.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/families.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/op_rows.h"

namespace weir {
namespace {

// The differences of floats round as TensorFlow's do, and a long double holds those of integers.
template <typename T>
Result<int64_t> RangeSize(const Inference& node) {
  using Wide = std::conditional_t<std::integral<T>, long double, std::common_type_t<T, float>>;
  const auto scalar = [&](int i) -> Wide { return *static_cast<const T*>(node.value(i)->data()); };
  const Wide steps = std::ceil((scalar(1) - scalar(0)) / scalar(2));
  if (std::signbit(steps) ? scalar(1) == scalar(0) && steps == 0 : steps < Wide{1e18F}) {
    return static_cast<int64_t>(steps);
  }
  return InvalidArgument("steps of ", static_cast<double>(scalar(2)), " do not lead from ",
                         static_cast<double>(scalar(0)), " to ", static_cast<double>(scalar(1)));
}

Result<Shape> RangeShape(const Inference& node) {
  for (const int i : {0, 1, 2}) WEIR_RETURN_IF_ERROR(CheckOneElement("each input", node.shape(i)));
  if (!node.value(0) || !node.value(1) || !node.value(2) || kHalves.contains(node.dtype(0))) {
    return Shape{kAny};
  }
  const auto size_of = node.dtype(0) == kFloat32   ? RangeSize<float>
                       : node.dtype(0) == kFloat64 ? RangeSize<double>
                       : node.dtype(0) == kInt32   ? RangeSize<int32_t>
                                                   : RangeSize<int64_t>;
  WEIR_ASSIGN_OR_RETURN(const int64_t size, size_of(node));
  return Shape{size};
}

std::optional<Size> RangeLength(Sizes& sizes, const Node& node, int /*axis*/) {
  const std::optional<Size> start = sizes.ValueOf(node.inputs[0]),
                            limit = sizes.ValueOf(node.inputs[1]);
  if (!start || !limit || sizes.ValueOf(node.inputs[2]) != Size{1}) return std::nullopt;
  return IsAtLeast(*limit, *start) ? *limit - *start : std::nullopt;
}

Params ParseOneHot(AttrReader& attrs) { return Params::Of(attrs.Get<int64_t>("axis")); }

Status InferOneHot(Inference& node) {
  WEIR_ASSIGN_OR_RETURN(const int64_t depth, SizeFrom(node, 1, "the depth"));
  WEIR_RETURN_IF_ERROR(CheckOneElement("the value for on", node.shape(2)));
  WEIR_RETURN_IF_ERROR(CheckOneElement("the value for off", node.shape(3)));
  Shape shape = node.shape(0);
  if (shape.has_rank()) {
    WEIR_ASSIGN_OR_RETURN(const int axis, ResolveAxis(node.params<int64_t>(), shape.rank() + 1));
    shape = WithAxis(shape, axis, depth);
  }
  node.AddOutput(node.dtype(2), shape);
  return {};
}

std::vector<Output> WidenOneHotIndices(const Node& node) {
  if (kIndices.contains(node.inputs[0].dtype())) return {};
  return {AddNodeLike(node,
                      {Cast(node.input(0), kInt32), node.input(1), node.input(2), node.input(3)},
                      node.attrs)};
}

Result<Shape> BandShape(const Inference& node) {
  const Shape& shape = node.shape(0);
  if (shape.has_rank() && shape.rank() < 2) return InvalidArgument("the input must hold matrices");
  for (const int i : {1, 2})
    WEIR_RETURN_IF_ERROR(CheckOneElement("a number of diagonals", node.shape(i)));
  return shape;
}

Params ParseReverseSequence(AttrReader& attrs) {
  const ReverseSequenceOptions options{attrs.Get<int64_t>("seq_dim"),
                                       attrs.Get<int64_t>("batch_dim")};
  if (options.sequence_axis < 0 || options.batch_axis < 0 ||
      options.sequence_axis == options.batch_axis) {
    attrs.Fail("seq_dim", "and 'batch_dim' must be different axes, counted from the front");
  }
  return Params::Of(options);
}

Result<Shape> ReversedShape(const Inference& node) {
  const auto [sequence_axis, batch_axis] = node.params<ReverseSequenceOptions>();
  const Shape& shape = node.shape(0);
  if (!shape.has_rank()) return shape;
  WEIR_RETURN_IF_ERROR(ResolveAxis(std::max(sequence_axis, batch_axis), shape.rank()).status());
  WEIR_RETURN_IF_ERROR(Merge(node.shape(1), {shape[static_cast<int>(batch_axis)]}).status());
  return shape;
}

Result<Shape> VectorShape(const Inference& node) { return Merge(node.shape(0), {kAny}); }

// These two ops keep or swap elements, so each is its own adjoint.
std::vector<Output> ApplyAgain(const Backward& op) {
  std::vector<Input> inputs = {op.dy()};
  for (int i = 1; i < op.num_inputs(); ++i) inputs.emplace_back(op.x(i));
  return {AddNodeLike(op.node(), inputs, AttrsOf(op.node(), {"seq_dim", "batch_dim"}))};
}

// The gradient of a scalar input that each element of the result has `factors` times.
Output ScalarGradient(const Backward& op, int input, const Input& factors) {
  return ReshapeLike(SumOfAll(op.dy() * factors), op.x(input));
}

std::vector<Output> OneHotGradient(const Backward& op) {
  return EachWanted(op, [&](int i) {
    const Tensor on = ScalarLike(op.y(), i == 2 ? 1 : 0), off = ScalarLike(op.y(), i == 2 ? 0 : 1);
    return ScalarGradient(op, i, OneHot(op.x(0), op.x(1), on, off, op.params<int64_t>()));
  });
}

// The limit decides only how many elements there are.
std::vector<Output> RangeGradient(const Backward& op) {
  return EachWanted(op, [&](int i) {
    if (i == 1) return Output();
    return ScalarGradient(op, i,
                          i == 0 ? Input(1) : Cast(PositionsIn(SizesOf(op.y())), op.y().dtype()));
  });
}

constexpr OpDef kPositionalOps[] = {
    {.name = "InvertPermutation",
     .schema = "x: T -> y: T; T: type = int32",
     .infer = InferWithShape<VectorShape>},
    {.name = "MatrixBandPart",
     .schema = {"input: T, num_lower: Tindex, num_upper: Tindex -> band: T; Tindex: type = int64",
                kAllDTypes},
     .infer = InferWithShape<BandShape>,
     .gradient = ApplyAgain},
    {.name = "OneHot",
     .schema = {"indices: TI, depth: int32, on_value: T, off_value: T -> output: T; axis: int = "
                "-1, TI: type = int64",
                kIndices | DTypeSet{kInt8, kUInt8}, kAllDTypes},
     .parse = ParseOneHot,
     .infer = InferOneHot,
     .shape_inputs = {1, 1},
     .lower = WidenOneHotIndices,
     .gradient = OneHotGradient},
    {.name = "Range",
     .schema = {"start: Tidx, limit: Tidx, delta: Tidx -> output: Tidx; Tidx: type = int32",
                kFloats | kIndices},
     .infer = InferWithShape<RangeShape>,
     .shape_inputs = {0, 2},
     .size_of = RangeLength,
     .gradient = RangeGradient},
    {.name = "ReverseSequence",
     .schema = {"input: T, seq_lengths: Tlen -> output: T; seq_dim: int, batch_dim: int = 0, Tlen: "
                "type = int64",
                kAllDTypes},
     .parse = ParseReverseSequence,
     .infer = InferWithShape<ReversedShape>,
     .gradient = ApplyAgain},
};

}  // namespace

std::span<const OpDef> PositionalOps() { return kPositionalOps; }

Output Range(const Input& start, const Input& limit, const Input& step) {
  return AddNode(OpNamed(kPositionalOps, "Range"), {start, limit, step});
}

Output OneHot(const Input& indices, const Input& depth, const Input& on, const Input& off,
              int64_t axis) {
  return AddNode(OpNamed(kPositionalOps, "OneHot"), {indices, depth, on, off}, {{"axis", axis}});
}

Output MatrixBandPart(const Input& x, const Input& below, const Input& above) {
  return AddNode(OpNamed(kPositionalOps, "MatrixBandPart"), {x, below, above});
}

Output ReverseSequence(const Input& x, const Input& lengths,
                       const ReverseSequenceOptions& options) {
  return AddNode(OpNamed(kPositionalOps, "ReverseSequence"), {x, lengths},
                 {{"seq_dim", options.sequence_axis}, {"batch_dim", options.batch_axis}});
}

Output InvertPermutation(const Input& permutation) {
  return AddNode(OpNamed(kPositionalOps, "InvertPermutation"), {permutation});
}

}  // namespace weir
