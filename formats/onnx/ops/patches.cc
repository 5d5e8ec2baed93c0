// Ops that move each tap of a window by itself: Col2Im and DeformConv.

#include "weir/formats/onnx/ops/arrays.h"
#include "weir/formats/onnx/ops/op_table.h"
#include "weir/formats/onnx/ops/sampling.h"
#include "weir/formats/onnx/ops/sliding.h"
#include "weir/ops/gather.h"
#include "weir/ops/matmul.h"
#include "weir/ops/scatter.h"

namespace weir::onnx {
namespace {

// For each axis, the cell under each tap at each position, to broadcast as [taps..., positions...].
// Those outside [0, size) are padding.
std::vector<Output> Cells(const Call& call, const Sliding& sliding, const Output& taps,
                          const Output& sizes) {
  const int count = sliding.num_axes();
  std::vector<Output> cells;
  for (int axis = 0; axis < count; ++axis) {
    const Sweep& sweep = sliding.axes[axis];
    const Output offsets = Iota(call, At(taps, axis)) * sweep.dilation - sweep.pad_before;
    const Output room = At(sizes, axis) + (sweep.pad_before + sweep.pad_after - 1) -
                        (At(taps, axis) - 1) * sweep.dilation;
    const Output starts = Iota(call, FloorDiv(room, sweep.stride) + 1) * sweep.stride;
    cells.push_back(AlongAxis(offsets, axis, 2 * count) +
                    AlongAxis(starts, count + axis, 2 * count));
  }
  return cells;
}

Output Inside(const Output& cells, const Output& size) {
  return LogicalAnd(GreaterEqual(cells, 0), Less(cells, size));
}

Lowered LowerCol2Im(Call& call) {
  const Output x = call.input(0), sizes = call.input(1), taps = call.input(2);
  const int64_t count = sizes.shape().num_elements();
  if (count == kAny || count > kMaxRank) return Unimplemented("along an unknown number of axes");
  WEIR_ASSIGN_OR_RETURN(const Sliding sliding, Sliding::Of(call, Ints(count, 1)));
  const std::vector<Output> cells = Cells(call, sliding, taps, sizes);
  // A negative pixel stays negative, and drops what falls on it.
  Output pixels = call.Scalar(0);
  for (int axis = 0; axis < count; ++axis) {
    pixels =
        Select(Inside(cells[axis], At(sizes, axis)), pixels * At(sizes, axis) + cells[axis], -1);
  }
  const Output channels = FloorDiv(Dim(x, 1), Prod(taps, 0));
  const Output rows = Transpose(
      Reshaped(call, x, Stack({Dim(x, 0) * channels, Prod(taps, 0) * Dim(x, 2)})), {1, 0});
  const Output sums = UnsortedSegmentSum(rows, Reshape(pixels, {-1}), call.Fold(Prod(sizes, 0)));
  return Reshaped(call, Transpose(sums, {1, 0}), Join({Dim(x, 0), channels, sizes}));
}

// Each tap reads between the cells, at an offset of its own.
Lowered LowerDeformConv(Call& call) {
  const Output x = Widened(call.input(0)), filter = Widened(call.input(1));
  WEIR_ASSIGN_OR_RETURN(const int rank, KnownRank(x, 3));
  const int count = rank - 2;
  call.Ignore("kernel_shape");  // It is the filter's.
  WEIR_ASSIGN_OR_RETURN(const Sliding sliding, Sliding::Of(call, Ints(count, 1)));
  const Output batch = Dim(x, 0), taps = Dims(filter, 2), positions = Dims(call.input(2), 2);
  const Output num_taps = Prod(taps, 0), num_positions = Prod(positions, 0), rest = call.Scalar(-1);
  const Output offset_groups = call.Scalar(call.Int("offset_group", 1)),
               groups = call.Scalar(call.Int("group", 1));

  // Places are [batch, offset groups, taps, positions].
  const Output offsets =
      Reshaped(call, Widened(call.input(2)),
               Stack({batch, offset_groups, num_taps, call.Scalar(count), num_positions}));
  const std::vector<Output> cells = Cells(call, sliding, taps, Dims(x, 2));
  Taps reads;
  for (int axis = 0; axis < count; ++axis) {
    const Output own = Reshaped(call, Stretched(call, cells[axis], Join({taps, positions})),
                                Stack({num_taps, num_positions}));
    const Output places = ExpandDims(Cast(own, x.dtype()) + Gather(offsets, axis, {3}), -1);
    const Output near = Floor(places) + Cast(call.Vector({0, 1}), x.dtype());
    const Output inside = Inside(near, Cast(Dim(x, axis + 2), x.dtype()));
    const Taps next = {Cast(Select(inside, near, 0), kInt64),
                       Select(inside, LinearWeights(Abs(near - places)), 0)};
    reads = axis == 0 ? next : Crossed(call, reads, next, Dim(x, axis + 2));
  }
  if (call.has(4)) {
    const Output shape = Stack({batch, offset_groups, num_taps, num_positions, call.Scalar(1)});
    reads.weights = reads.weights * Reshaped(call, Widened(call.input(4)), shape);
  }
  const Output planes = Reshaped(call, x, Stack({batch, offset_groups, rest, Prod(Dims(x, 2), 0)}));
  const Output samples =
      Sum(Weighted(Gather(planes, reads.cells, {3, 2}), ExpandDims(reads.weights, 2)), -1);
  const Output product =
      BatchMatMul(Reshaped(call, filter, Stack({groups, rest, Dim(filter, 1) * num_taps})),
                  Reshaped(call, samples, Stack({batch, groups, rest, num_positions})));
  Output y = Reshaped(call, product, Join({batch, Dim(filter, 0), positions}));
  if (call.has(3)) y = y + AlongAxis(Widened(call.input(3)), 1, rank);
  return CastTo(y, call.input(0).dtype());
}

constexpr OpRow kPatchesRows[] = {
    {"Col2Im", 3, LowerCol2Im},
    {"DeformConv", {3, 5}, LowerDeformConv},
};

}  // namespace

std::span<const OpRow> PatchRows() { return kPatchesRows; }

}  // namespace weir::onnx
