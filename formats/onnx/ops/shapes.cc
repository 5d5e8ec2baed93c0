// Ops that make tensors from sizes, that read sizes, or that change them and move no element.

#include <algorithm>

#include "weir/formats/onnx/ops/arrays.h"
#include "weir/formats/onnx/ops/op_table.h"
#include "weir/ops/gather.h"
#include "weir/ops/positional.h"
#include "weir/ops/repeat.h"
#include "weir/ops/scan.h"
#include "weir/ops/search.h"

namespace weir::onnx {
namespace {

template <typename T>
std::optional<Tensor> ListedIn(Call& call, std::string_view one, std::string_view several) {
  if (call.has(one)) return Tensor::Scalar(call.Required<T>(one));
  if (!call.has(several)) return std::nullopt;
  const auto items = call.Required<std::vector<T>>(several);
  return Tensor::Of(items, {std::ssize(items)});
}

Lowered LowerConstant(Call& call) {
  for (std::optional<Tensor> listed :
       {ListedIn<float>(call, "value_float", "value_floats"),
        ListedIn<int64_t>(call, "value_int", "value_ints"),
        ListedIn<std::string>(call, "value_string", "value_strings")}) {
    if (listed) return Const(call.graph(), *std::move(listed));
  }
  WEIR_ASSIGN_OR_RETURN(Output value,
                        call.TensorIn(call.has("sparse_value") ? "sparse_value" : "value"));
  return value;
}

Lowered LowerConstantOfShape(Call& call) {
  if (!call.has("value")) return Filled(call, call.input(0), 0.0);
  WEIR_ASSIGN_OR_RETURN(const Output value, call.TensorIn("value"));
  return Filled(call, call.input(0), AsScalar(value));
}

// Whether each cell of a matrix like the last two axes of `x` is `compare` to diagonal `k`.
Output Diagonals(const Call& call, const Output& x, Output (*compare)(const Input&, const Input&),
                 const Output& k) {
  return compare(Iota(call, Dim(x, -1)) - ExpandDims(Iota(call, Dim(x, -2)), 1), k);
}

Lowered LowerEyeLike(Call& call) {
  const Output x = call.input(0);
  WEIR_ASSIGN_OR_RETURN(const DType dtype, call.Type("dtype", x.dtype()));
  return CastTo(Diagonals(call, x, Equal, call.Scalar(call.Int("k", 0))), dtype);
}

Lowered LowerTrilu(Call& call) {
  const Output x = call.input(0), k = call.has(1) ? AsScalar(call.input(1)) : call.Scalar(0);
  if (x.dtype() == kString) return Unimplemented("of strings");
  const Output kept = Diagonals(call, x, call.Flag("upper", true) ? GreaterEqual : LessEqual, k);
  return Select(kept, x, Tensor::Zeros(x.dtype(), {}));
}

Lowered LowerRange(Call& call) {
  const DType dtype = call.input(0).dtype();
  WEIR_ASSIGN_OR_RETURN(const DType stash, call.Type("stash_type", kFloat32));
  const DType wide = kHalves.contains(dtype) ? stash : dtype == kInt16 ? kInt32 : dtype;
  const Output start = call.Fold(CastTo(AsScalar(call.input(0)), wide));
  const Output limit = CastTo(AsScalar(call.input(1)), wide);
  const Output step = call.Fold(CastTo(AsScalar(call.input(2)), wide));
  // A limit on the wrong side of the start is an error in Weir, and gives no elements in ONNX.
  const std::optional<std::vector<double>> known = call.Reals(step);
  const Output up = Maximum(limit, start);
  const Output end =
      known && known->front() > 0 ? up : Select(Less(step, 0), Minimum(limit, start), up);
  return CastTo(Range(start, call.Fold(end), step), dtype);
}

Lowered LowerShape(Call& call) {
  if (!call.has("start") && !call.has("end")) return Dims(call.input(0));
  return Dims(call.input(0), call.Int("start", 0), call.Int("end", kEnd));
}

Lowered LowerSize(Call& call) { return NumElementsOf(call.input(0), kInt64); }

Lowered LowerIdentity(Call& call) { return call.input(0); }

// A zero among the new sizes stands for the old size of that axis. A size that was read from a
// shape is taken as it is, which spares each new length of a sequence the arithmetic.
Output WithZerosResolved(const Call& call, const Output& x, const Output& sizes) {
  const auto elements = call.context().sizes.Elements(sizes);
  const auto is_plain = [](const Integer& size) { return size.value || size.size_of.tensor.node; };
  if (!elements || !std::ranges::all_of(*elements, is_plain)) {
    const Output old = Gather(Join({Dims(x), ZerosLike(sizes)}), Iota(call, Dim(sizes, 0)));
    return Select(Equal(sizes, 0), old, sizes);
  }
  if (std::ranges::count(*elements, std::optional<int64_t>(0), &Integer::value) == 0) return sizes;
  std::vector<Output> resolved(elements->size());
  for (int i = 0; i < std::ssize(*elements); ++i) {
    resolved[i] = (*elements)[i].value == 0 ? Dim(x, i) : call.Fold(At(sizes, i));
  }
  return Stack(resolved);
}

Lowered LowerReshape(Call& call) {
  const Output x = call.input(0);
  const std::optional<Output> sizes = call.Setting("shape", 1, /*since=*/5);
  if (!sizes) return InvalidArgument("it has no shape");
  const Output resolved = call.Flag("allowzero") ? *sizes : WithZerosResolved(call, x, *sizes);
  // A size that is known but not 0 holds, whatever the others turn out to be.
  Shape known = ListedShape(call, *sizes);
  for (int axis = 0; axis < known.rank(); ++axis) {
    if (known[axis] == 0) known.set(axis, kAny);
  }
  return Knowing(Reshaped(call, x, resolved), known);
}

Lowered LowerFlatten(Call& call) {
  const Output x = call.input(0);
  const int64_t axis = call.Int("axis", 1), rank = x.shape().rank();
  if (rank != kAny && (axis < -rank || axis > rank)) return ResolveAxis(axis, rank).status();
  const Output rows = axis == 1 ? Dim(x, 0) : Prod(Dims(x, 0, axis), 0);
  return Reshaped(call, x, Stack({rows, Prod(Dims(x, axis), 0)}));
}

// For each of `rank` axes, whether it is among `axes`.
Output Among(const Call& call, const Output& axes, const Output& rank) {
  const Output places = ExpandDims(FromFront(call, Reshape(axes, {-1}), rank), 1);
  return Any(Equal(places, Iota(call, rank)), 0);
}

// The shape of unknown sizes that `x` has with as many axes more, or fewer, as `axes` lists.
Shape RankChangedBy(const Output& x, const Output& axes, int sign) {
  const int64_t count = axes.shape().num_elements();
  if (!x.shape().has_rank() || count == kAny || count > kMaxRank) return Shape::UnknownRank();
  return Shape::UnknownSizes(std::max<int>(x.shape().rank() + sign * count, 0));
}

Lowered LowerSqueeze(Call& call) {
  const Output x = call.input(0);
  const std::optional<Output> axes = call.Setting("axes", 1, /*since=*/13);
  if (!axes) return Squeeze(x);
  if (const std::optional<Ints> known = call.Integers(*axes)) return Squeeze(x, *known);
  const Output kept = Where(LogicalNot(Among(call, *axes, Dim(Dims(x), 0))));
  return Knowing(Reshape(x, GatherNd(Dims(x), kept)), RankChangedBy(x, *axes, -1));
}

Lowered LowerUnsqueeze(Call& call) {
  Output x = call.input(0);
  const std::optional<Output> axes = call.Setting("axes", 1, /*since=*/13);
  if (!axes) return InvalidArgument("it has no axes");
  const std::optional<Ints> known = call.Integers(*axes);
  if (known && known->size() == 1) return ExpandDims(x, known->front());
  if (known && x.shape().has_rank()) {
    const int rank = x.shape().rank() + std::ssize(*known);
    WEIR_ASSIGN_OR_RETURN(const std::vector<bool> added, MarkAxes(*known, rank));
    for (int axis = 0; axis < rank; ++axis) {
      if (added[axis]) x = ExpandDims(x, axis);
    }
    return x;
  }
  const Output rank = Dim(Dims(x), 0) + NumElementsOf(*axes, kInt64);
  const Output is_old = Cast(LogicalNot(Among(call, *axes, rank)), kInt64);
  const Output sizes = Gather(Join({call.Scalar(1), Dims(x)}), Cumsum(is_old, 0) * is_old);
  return Knowing(Reshape(x, sizes), RankChangedBy(x, *axes, 1));
}

constexpr OpRow kShapesRows[] = {
    {"Constant", 0, LowerConstant},
    {"ConstantOfShape", 1, LowerConstantOfShape},
    {"EyeLike", 1, LowerEyeLike},
    {"Flatten", 1, LowerFlatten},
    {"Identity", 1, LowerIdentity, /*takes_lists=*/true},
    {"Range", 3, LowerRange},
    {"Reshape", {1, 2}, LowerReshape},
    {"Shape", 1, LowerShape},
    {"Size", 1, LowerSize},
    {"Squeeze", {1, 2}, LowerSqueeze},
    {"Trilu", {1, 2}, LowerTrilu},
    {"Unsqueeze", {1, 2}, LowerUnsqueeze},
};

}  // namespace

std::span<const OpRow> ShapeRows() { return kShapesRows; }

}  // namespace weir::onnx
