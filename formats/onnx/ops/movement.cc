// Ops that copy elements in a regular pattern.

#include "weir/formats/onnx/ops/arrays.h"
#include "weir/formats/onnx/ops/op_table.h"
#include "weir/ops/blocks.h"
#include "weir/ops/check.h"
#include "weir/ops/gather.h"
#include "weir/ops/image_format.h"
#include "weir/ops/positional.h"
#include "weir/ops/repeat.h"
#include "weir/ops/scan.h"
#include "weir/ops/slice.h"
#include "weir/ops/split.h"

namespace weir::onnx {
namespace {

Lowered LowerConcat(Call& call) { return Concat(call.inputs(), call.Required<int64_t>("axis")); }

Lowered LowerTranspose(Call& call) {
  const Output x = call.input(0);
  if (call.has("perm")) return Transpose(x, call.List("perm"));
  const Output last = Dim(Dims(x), 0) - 1;
  return Transpose(x, call.Fold(Range(call.Fold(last), -1, -1)));
}

Lowered LowerExpand(Call& call) {
  const Output x = call.input(0), sizes = call.input(1);
  WEIR_ASSIGN_OR_RETURN(const Shape known, Broadcast(x.shape(), ListedShape(call, sizes)));
  return Knowing(Stretched(call, x, BroadcastArgs(Dims(x), call.Fold(sizes))), known);
}

Lowered LowerTile(Call& call) { return Tile(call.input(0), call.Fold(call.input(1))); }

// The shape of `x` without the sizes along `axes`.
Shape Forgetting(const Call& call, const Output& x, const Output& axes) {
  Shape shape = x.shape();
  const std::optional<Ints> known = call.Integers(axes);
  if (!known || !shape.has_rank()) return Shape::UnknownSizes(shape.rank());
  for (const int64_t given : *known) {
    if (const Result<int> axis = ResolveAxis(given, shape.rank()); axis.ok())
      shape.set(*axis, kAny);
  }
  return shape;
}

// A vector with `number` for each axis of `x`.
Output PerAxis(const Call& call, const Output& x, int64_t number) {
  if (x.shape().has_rank()) return call.Vector(Ints(x.shape().rank(), number));
  return Fill(Dims(Dims(x)), Tensor::Scalar(number));
}

Lowered LowerSlice(Call& call) {
  constexpr int kSince = 10;
  const Output x = call.input(0);
  const std::optional<Output> starts = call.Setting("starts", 1, kSince);
  const std::optional<Output> ends = call.Setting("ends", 2, kSince);
  if (!starts || !ends) return InvalidArgument("it needs starts and ends");
  const std::optional<Output> listed = call.Setting("axes", 3, kSince);
  const Output axes = listed ? *listed : call.Fold(Iota(call, Dim(*starts, 0)));
  Output begin = WithEntries(call, PerAxis(call, x, 0), axes, *starts), steps = PerAxis(call, x, 1);
  if (call.has(4)) steps = WithEntries(call, steps, axes, call.input(4));
  // Going backwards from before the first element still takes that one, as it does not in Python.
  if (!NoneNegative(call, steps)) begin = call.Fold(Maximum(begin, -Dims(x)));
  const Output sliced =
      StridedSlice(x, begin, WithEntries(call, PerAxis(call, x, kEnd), axes, *ends), steps);
  return Knowing(sliced, Forgetting(call, x, axes));
}

Lowered LowerSplit(Call& call) {
  const Output x = call.input(0);
  const int count = call.num_outputs();
  const int64_t given_axis = call.Int("axis", 0);
  if (call.Int("num_outputs", count) != count || count == 0) {
    return InvalidArgument("num_outputs is not the number of its outputs, ", count);
  }
  std::optional<Output> sizes = call.Setting("split", 1, /*since=*/13);
  if (!sizes && !call.has("num_outputs")) return Split(x, count, given_axis);
  if (!sizes) {  // The last part may be shorter.
    const Output whole = Dim(x, given_axis), part = CeilDiv(whole, count);
    sizes = Maximum(Minimum(whole - part * call.Vector(Consecutive(0, count)), part), 0);
  }
  if (!sizes->shape().CompatibleWith({count})) {
    return InvalidArgument("it has ", Counted(count, "output"), " but its sizes are ",
                           sizes->shape());
  }
  if (const std::optional<Ints> known = call.Integers(*sizes))
    return SplitBySizes(x, *known, given_axis);
  WEIR_ASSIGN_OR_RETURN(const int axis, x.shape().has_rank() || given_axis < 0
                                            ? KnownAxis(x, given_axis)
                                            : ResolveAxis(given_axis, kMaxRank));
  const Output ends = Cumsum(*sizes, 0), firsts = ends - *sizes;
  const Output fits =
      LogicalAnd(Equal(At(ends, count - 1), Dim(x, axis)), All(GreaterEqual(*sizes, 0), 0));
  const ControlScope checked(call.graph(), {Assert(fits, {*sizes})});
  Outputs parts;
  for (int i = 0; i < count; ++i)
    parts.push_back(SliceAlong(call, x, axis, At(firsts, i), At(ends, i)));
  return parts;
}

// Where each element along an axis of `size` comes from. What is cropped is not repeated.
Output PaddedIndices(const Call& call, std::string_view mode, const Output& size,
                     const Output& before, const Output& after) {
  const Output kept = size + Minimum(before, 0) + Minimum(after, 0);
  Output places = Span(call, -Maximum(before, 0), kept + Maximum(after, 0));
  if (mode == "edge") {
    places = Minimum(Maximum(places, 0), kept - 1);
  } else if (mode == "wrap") {
    places = FloorMod(places, Maximum(kept, 1));
  } else {
    const Output period = Maximum((kept - 1) * 2, 1), phase = FloorMod(places, period);
    places = Minimum(phase, period - phase);
  }
  return places - Minimum(before, 0);
}

Lowered LowerPad(Call& call) {
  Output x = call.input(0);
  const std::optional<Output> pads = call.Setting("pads", 1, /*since=*/11);
  if (!pads) return InvalidArgument("it has no pads");
  std::vector<Output> sides = Split(*pads, 2, 0);
  for (Output& side : sides) {
    if (call.has(3)) side = WithEntries(call, PerAxis(call, x, 0), call.input(3), side);
  }
  const Output value = call.has(2) ? AsScalar(call.input(2))
                       : call.has("value")
                           ? CastTo(Const(call.graph(), call.Float("value", 0)), x.dtype())
                           : Const(call.graph(), Tensor::Zeros(x.dtype(), {}));
  const std::string mode = call.String("mode", "constant");
  if (mode == "constant") return PadOrCrop(call, x, sides[0], sides[1], value);
  if (mode != "edge" && mode != "wrap" && mode != "reflect")
    return Unimplemented("in the mode '", mode, "'");

  WEIR_ASSIGN_OR_RETURN(const int rank, KnownRank(x));
  if (!sides[0].shape().CompatibleWith({rank}))
    return InvalidArgument("it needs ", 2 * rank, " pads");
  for (int axis = 0; axis < rank; ++axis) {
    const Output before = call.Fold(At(sides[0], axis)), after = call.Fold(At(sides[1], axis));
    if (call.Integers(before) == Ints{0} && call.Integers(after) == Ints{0}) continue;
    x = Gather(x, PaddedIndices(call, mode, Dim(call.input(0), axis), before, after), {axis});
  }
  return x;
}

// The odd element is cropped from the end, or added there.
Lowered LowerCenterCropPad(Call& call) {
  const Output x = call.input(0);
  const Output wanted =
      call.has("axes") ? WithEntries(call, Dims(x), call.Vector(call.List("axes")), call.input(1))
                       : CastTo(call.input(1), kInt64);
  const Output growth = wanted - Dims(x), before = TruncateDiv(growth, 2);
  return PadOrCrop(call, x, before, growth - before, Tensor::Zeros(x.dtype(), {}));
}

// In the mode CRD a channel's block is together, and in DCR, as in Weir, a pixel's channels are.
// This turns the channels of an NHWC image from `rows` groups into as many interleaved series.
Output Interleaved(const Call& call, const Output& image, const Output& rows) {
  const Output channels = Dim(image, 3), order = Iota(call, channels);
  return Gather(image, FloorMod(order, rows) * FloorDiv(channels, rows) + FloorDiv(order, rows),
                {3});
}

Lowered LowerBlocks(Call& call) {
  const auto block = call.Required<int64_t>("blocksize");
  const std::string mode = call.String("mode", "DCR");
  if (mode != "DCR" && mode != "CRD") return Unimplemented("in the mode '", mode, "'");
  if (block == 1) return call.input(0);
  const Output area = Square(call.Scalar(block));
  Output image = ToNhwc(call.input(0));
  if (call.op() == "SpaceToDepth") {
    image = SpaceToDepth(image, block);
    return ToNchw(mode == "CRD" ? Interleaved(call, image, area) : image);
  }
  if (mode == "CRD") image = Interleaved(call, image, FloorDiv(Dim(image, 3), area));
  return ToNchw(DepthToSpace(image, block));
}

Lowered LowerReverseSequence(Call& call) {
  return ReverseSequence(call.input(0), call.input(1),
                         {call.Int("time_axis", 0), call.Int("batch_axis", 1)});
}

constexpr OpRow kMovementRows[] = {
    {"CenterCropPad", 2, LowerCenterCropPad},
    {"Concat", {1, kMany}, LowerConcat},
    {"DepthToSpace", 1, LowerBlocks},
    {"Expand", 2, LowerExpand},
    {"Pad", {1, 4}, LowerPad},
    {"ReverseSequence", 2, LowerReverseSequence},
    {"Slice", {1, 5}, LowerSlice},
    {"SpaceToDepth", 1, LowerBlocks},
    {"Split", {1, 2}, LowerSplit},
    {"Tile", 2, LowerTile},
    {"Transpose", 1, LowerTranspose},
};

}  // namespace

std::span<const OpRow> MovementRows() { return kMovementRows; }

}  // namespace weir::onnx
