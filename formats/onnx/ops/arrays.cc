#include "weir/formats/onnx/ops/arrays.h"

#include <algorithm>
#include <numeric>

#include "weir/ops/check.h"
#include "weir/ops/gather.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/positional.h"
#include "weir/ops/repeat.h"
#include "weir/ops/scatter.h"
#include "weir/ops/slice.h"

namespace weir::onnx {
namespace {

Tensor Int64s(const Ints& numbers) { return Tensor::Of(numbers, {std::ssize(numbers)}); }

Tensor Extreme(DType dtype, bool highest) {
  const Result<Tensor> extreme =
      VisitDType<kOrdered>(dtype, [&]<typename T>(std::type_identity<T>) {
        if constexpr (std::integral<T>) {
          return Tensor::Scalar(highest ? std::numeric_limits<T>::max()
                                        : std::numeric_limits<T>::min());
        } else if constexpr (std::same_as<T, std::string>) {
          return Tensor::Scalar(T());
        } else {
          return Tensor::Scalar(T((highest ? 1 : -1) * std::numeric_limits<float>::infinity()));
        }
      });
  return extreme.ok() ? *extreme : Tensor();
}

}  // namespace

Status UnknownRank() { return Unimplemented("of a tensor whose rank is unknown"); }

Result<int> KnownRank(const Output& x, int least) {
  WEIR_RETURN_IF_ERROR(x.status());
  const Shape shape = x.shape();
  if (!shape.has_rank()) return UnknownRank();
  if (shape.rank() >= least) return shape.rank();
  return InvalidArgument("an input is ", shape, " but must have at least ", least, " axes");
}

Result<int> KnownAxis(const Output& x, int64_t axis) {
  WEIR_ASSIGN_OR_RETURN(const int rank, KnownRank(x));
  return ResolveAxis(axis, rank);
}

Ints Consecutive(int64_t first, int64_t end) {
  Ints numbers(std::max<int64_t>(end - first, 0));
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

Output CastTo(const Output& x, DType dtype) { return x.dtype() == dtype ? x : Cast(x, dtype); }

Output Widened(const Output& x) { return kHalves.contains(x.dtype()) ? Cast(x, kFloat32) : x; }

Tensor Lowest(DType dtype) { return Extreme(dtype, /*highest=*/false); }
Tensor Highest(DType dtype) { return Extreme(dtype, /*highest=*/true); }

Output Saturate(const Output& x, DType dtype) {
  if (!x.ok()) return x;
  const auto end = [&](Tensor value) {
    return Cast(Const(GraphOf(x), std::move(value)), x.dtype());
  };
  return Cast(Minimum(Maximum(x, end(Lowest(dtype))), end(Highest(dtype))), dtype);
}

Output Dims(const Output& x) { return ShapeOf(x, kInt64); }

Output Dims(const Output& x, int64_t first, int64_t end) {
  return SliceAlong(Dims(x), 0, first, end);
}

Output Dim(const Output& x, int64_t axis) {
  const Shape shape = x.shape();
  const Result<int> resolved = ResolveAxis(axis, std::max(shape.rank(), 0));
  if (!resolved.ok() || shape[*resolved] == kAny) return At(Dims(x), axis);
  return Const(GraphOf(x), Tensor::Scalar(shape[*resolved]));
}

Output At(const Output& vector, int64_t index) {
  const Output ranked = vector.shape().has_rank() ? vector : EnsureShape(vector, {kAny});
  return StridedSlice(ranked, Int64s({index}), Int64s({kEnd}), Int64s({1}),
                      {.shrink_axis_mask = 1});
}

Output AsScalar(const Output& x) { return x.shape().rank() == 0 ? x : Reshape(x, Ints()); }

Output Join(const std::vector<Output>& parts) {
  std::vector<Output> vectors = parts;
  for (Output& part : vectors) {
    if (part.shape().rank() == 0) part = ExpandDims(part, 0);
  }
  return Concat(vectors, 0);
}

Output CeilDiv(const Input& a, const Input& b) { return FloorDiv(a + b - 1, b); }

Output Span(const Call& call, const Output& first, const Output& end) {
  return Range(call.Fold(first), call.Fold(end));
}

Output Iota(const Call& call, const Output& end) { return Span(call, call.Scalar(0), end); }

Shape ListedShape(const Call& call, const Output& sizes) {
  const auto elements = call.context().sizes.Elements(sizes);
  if (!elements) return Shape::UnknownRank();
  Shape shape;
  for (const Integer& size : *elements) shape.push_back(std::max(size.value.value_or(kAny), kAny));
  return shape;
}

Output Knowing(const Output& x, const Shape& shape) {
  const Result<Shape> merged = Merge(x.shape(), shape);
  return merged.ok() && *merged == x.shape() ? x : EnsureShape(x, shape);
}

Result<Output> Provided(const Call& call, const Output& x, const Output& condition,
                        std::string_view otherwise) {
  WEIR_RETURN_IF_ERROR(condition.status());
  if (const std::optional<std::vector<double>> known = call.Reals(condition)) {
    if (known->front() == 0) return Unimplemented(otherwise);
    return x;
  }
  const std::string message = absl::StrCat(call.op(), " ", otherwise, " is not implemented");
  const ControlScope checked(call.graph(), {Assert(condition, {Tensor::Scalar(message)})});
  return Identity(x);
}

Output Reshaped(const Call& call, const Output& x, const Output& sizes) {
  return Knowing(Reshape(x, call.Fold(sizes)), ListedShape(call, sizes));
}

Output Stretched(const Call& call, const Output& x, const Output& sizes) {
  return Knowing(BroadcastTo(x, call.Fold(sizes)), ListedShape(call, sizes));
}

Output Filled(const Call& call, const Output& sizes, const Input& value) {
  return Knowing(Fill(call.Fold(sizes), value), ListedShape(call, sizes));
}

Output AlongAxis(const Output& vector, int axis, int rank) {
  if (axis < 0 || axis >= rank) return Output(InvalidArgument("an input has no axis ", axis));
  Ints sizes(rank, 1);
  sizes[axis] = -1;
  return Reshape(vector, sizes);
}

Output MoveAxis(const Output& x, int from, int to) {
  if (from == to || !x.ok()) return x;
  Ints order = Consecutive(0, std::max({x.shape().rank(), from + 1, to + 1}));
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return Transpose(x, order);
}

Output SliceAlong(const Output& x, int axis, int64_t first, int64_t end, int64_t step) {
  const auto list = [axis](int64_t others, int64_t own) {
    Ints numbers(axis, others);
    numbers.push_back(own);
    return Int64s(numbers);
  };
  return StridedSlice(x, list(0, first), list(kEnd, end), list(1, step));
}

Output SliceAlong(const Call& call, const Output& x, int axis, const Output& first,
                  const Output& end) {
  const auto list = [&](int64_t others, const Output& own) {
    return call.Fold(Join({call.Vector(Ints(axis, others)), own}));
  };
  Shape shape = x.shape();
  if (axis < shape.rank()) shape.set(axis, kAny);
  return Knowing(StridedSlice(x, list(0, first), list(kEnd, end), Int64s(Ints(axis + 1, 1))),
                 shape);
}

Output RepeatAlong(const Call& call, const Output& x, int axis, const Output& times) {
  if (call.Integers(times) == Ints{1}) return x;
  return Gather(x, FloorDiv(Iota(call, Dim(x, axis) * times), times), {axis});
}

bool NoneNegative(const Call& call, const Output& integers) {
  const std::optional<Ints> known = call.Integers(integers);
  return known && std::ranges::all_of(*known, [](int64_t number) { return number >= 0; });
}

Output FromFront(const Call& call, const Output& indices, const Output& size) {
  if (NoneNegative(call, indices)) return indices;
  return Select(Less(indices, 0), indices + CastTo(size, indices.dtype()), indices);
}

Output WithEntries(const Call& call, const Output& base, const Output& axes, const Output& values) {
  const Output places = ExpandDims(FromFront(call, axes, Dim(base, 0)), 1);
  return call.Fold(TensorScatterUpdate(base, places, CastTo(values, base.dtype())));
}

Output PadOrCrop(const Call& call, const Output& x, const Output& before, const Output& after,
                 const Input& value) {
  const Output amounts = call.Fold(Stack({before, after}, 1));
  if (const std::optional<Ints> known = call.Integers(amounts);
      known && std::ranges::count(*known, 0) == std::ssize(*known)) {
    return x;
  }
  if (NoneNegative(call, amounts)) return Pad(x, amounts, value);
  const Output padded = Pad(x, call.Fold(Maximum(amounts, 0)), value);
  const Output first = call.Fold(Maximum(-before, 0));
  // A size of -1 would take all that is left.
  const Output sizes = Dims(x) + before + after;
  return Slice(padded, first, call.Fold(Select(Less(sizes, 0), sizes - 1, sizes)));
}

}  // namespace weir::onnx
