// ONNX Runtime's ops on weights that are quantised in blocks, with several to a byte.

#include <algorithm>
#include <bit>
#include <limits>

#include "weir/formats/onnx/ops/arrays.h"
#include "weir/formats/onnx/ops/op_table.h"
#include "weir/formats/onnx/ops/products.h"
#include "weir/formats/onnx/ops/quantization.h"
#include "weir/graph/builder.h"
#include "weir/graph/hints.h"
#include "weir/ops/fused/quantized.h"
#include "weir/ops/gather.h"

namespace weir::onnx {
namespace {

Result<int> BitsIn(Call& call) {
  const int64_t bits = call.Int("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) return Unimplemented("with ", bits, " bits");
  return static_cast<int>(bits);
}

Result<int64_t> BlockSizeIn(Call& call) {
  constexpr int64_t kLargest = int64_t{1} << 30;
  const int64_t block = call.Int("block_size", 128);
  if (block >= 16 && block <= kLargest && std::has_single_bit(static_cast<uint64_t>(block)))
    return block;
  return InvalidArgument("block_size is ", block, " but must be a power of two from 16 on");
}

// The first `count` along the last axis, where each row was padded to whole bytes.
Output FirstOf(const Output& bytes, int bits, int64_t count) {
  const Output all = UnpackBits(bytes, bits);
  return !all.ok() || all.shape().sizes().back() == count
             ? all
             : SliceAlong(all, all.shape().rank() - 1, 0, count);
}

Lowered LowerMatMulNBits(Call& call) {
  enum Position : uint8_t { kX, kWeights, kScales, kZeros, kOrder, kBias };
  const auto depth = call.Required<int64_t>("K"), columns = call.Required<int64_t>("N");
  WEIR_ASSIGN_OR_RETURN(const int bits, BitsIn(call));
  WEIR_ASSIGN_OR_RETURN(const int64_t block, BlockSizeIn(call));
  const bool may_round = call.Int("accuracy_level", 0) == 4;
  if (std::min(depth, columns) < 1 ||
      std::max(depth, columns) > std::numeric_limits<int32_t>::max())
    return InvalidArgument("K is ", depth, " and N is ", columns,
                           ", but both must be in [1, 2^31)");
  const int64_t blocks = (depth + block - 1) / block, padded = blocks * block;
  const auto matrix = [&](Position input, const Output& x, std::string_view name,
                          int64_t width) -> Result<Output> {
    const int64_t count = call.input(input).shape().num_elements();
    if (count == kAny || count == columns * width) return Reshape(x, {columns, width});
    return InvalidArgument(name, " are ", x.shape(), " but must have ", columns * width,
                           " elements for ", columns, " columns of ", depth, " in blocks of ",
                           block);
  };
  WEIR_ASSIGN_OR_RETURN(const Output bytes,
                        matrix(kWeights, call.input(kWeights), "the weights", padded * bits / 8));
  WEIR_ASSIGN_OR_RETURN(Output scales, ScaleIn(call, kScales, /*of_blocks=*/true));
  WEIR_ASSIGN_OR_RETURN(scales, matrix(kScales, scales, "the scales", blocks));
  Output zeros = Const(call.graph(), static_cast<double>(1 << (bits - 1)));
  if (call.has(kZeros)) {
    const bool packed = call.input(kZeros).dtype() == kUInt8;
    WEIR_ASSIGN_OR_RETURN(zeros, matrix(kZeros, call.input(kZeros), "the zero points",
                                        packed ? (blocks * bits + 7) / 8 : blocks));
    zeros = CastTo(packed ? FirstOf(zeros, bits, blocks) : zeros, kFloat32);
  }

  WEIR_ASSIGN_OR_RETURN(const int rank, KnownRank(call.input(kX), 1));
  Shape rows = Shape::UnknownSizes(rank);
  rows.set(rank - 1, depth);
  Output x = Knowing(CastTo(call.input(kX), kFloat32), rows), weights = UnpackBits(bytes, bits);
  if (call.has(kOrder)) {  // It has the block of each row of the weights.
    const auto by_row = [&](const Output& parameter) {
      return parameter.shape().rank() == 0
                 ? parameter
                 : Gather(parameter, SliceAlong(call.input(kOrder), 0, 0, depth), {1});
    };
    weights = Dequantized(SliceAlong(weights, 1, 0, depth), by_row(scales), by_row(zeros));
  } else {
    WEIR_ASSIGN_OR_RETURN(weights, DequantizedBlocks(weights, scales, zeros, 1, block));
    // The rows are padded rather than the weights cut, whose blocks so stay whole.
    Ints margins(2 * rank, 0);
    margins.back() = padded - depth;
    if (padded != depth) x = Pad(x, Tensor::Of(margins, {rank, 2}));
  }
  const Attrs attrs = may_round ? Attrs{{"adj_y", true}, {std::string(kMayRoundHint), true}}
                                : Attrs{{"adj_y", true}};
  Output y = AddNode(*call.context().ops.Find("BatchMatMulV2"),
                     {rank == 1 ? ExpandDims(x, 0) : x, weights}, attrs);
  if (rank == 1) y = Squeeze(y, {0});
  return CastTo(call.has(kBias) ? y + CastTo(call.input(kBias), kFloat32) : y,
                call.input(kX).dtype());
}

Lowered LowerGatherBlockQuantized(Call& call) {
  Output table = call.input(0), zeros = ZeroIn(call, 3);
  if (!table.shape().known() || !call.input(2).shape().known())
    return Unimplemented("with a table of unknown size");
  WEIR_ASSIGN_OR_RETURN(const int bits, BitsIn(call));
  WEIR_ASSIGN_OR_RETURN(const int64_t block, BlockSizeIn(call));
  WEIR_ASSIGN_OR_RETURN(const int along, KnownAxis(table, call.Int("gather_axis", 0)));
  WEIR_ASSIGN_OR_RETURN(const int axis, KnownAxis(table, call.Int("quantize_axis", 1)));
  WEIR_ASSIGN_OR_RETURN(const Output scales, ScaleIn(call, 2, /*of_blocks=*/true));
  // Plain bytes hold several numbers each, whose zero is by default the middle one.
  if (table.dtype() == kUInt8 && !call.context().HasNibbles(table)) {
    if (axis != table.shape().rank() - 1 || scales.shape().rank() != axis + 1)
      return InvalidArgument("quantize_axis is ", axis, " but must be the last of both ",
                             table.shape(), " and ", scales.shape());
    table = UnpackBits(table, bits);
    zeros = call.has(3) ? Cast(FirstOf(call.input(3), bits, scales.shape()[axis]), kFloat32)
                        : Const(call.graph(), static_cast<double>(1 << (bits - 1)));
  }
  WEIR_ASSIGN_OR_RETURN(table, DequantizedBlocks(table, scales, zeros, axis, block));
  return CastTo(Gather(table, FromFront(call, call.input(1), Dim(table, along)), {along}),
                call.input(2).dtype());
}

constexpr OpRow kBlockRows[] = {
    {"com.microsoft.GatherBlockQuantized", {3, 4}, LowerGatherBlockQuantized},
    {"com.microsoft.MatMulNBits", {3, 6}, LowerMatMulNBits},
};

}  // namespace

std::span<const OpRow> BlockRows() { return kBlockRows; }

}  // namespace weir::onnx
