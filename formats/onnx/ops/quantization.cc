// ONNX's own ops on quantised tensors.

#include "weir/formats/onnx/ops/quantization.h"

#include <algorithm>
#include <cmath>

#include "weir/formats/onnx/ops/arrays.h"
#include "weir/formats/onnx/ops/op_table.h"
#include "weir/formats/onnx/ops/products.h"
#include "weir/ops/check.h"
#include "weir/ops/fused/quantized.h"
#include "weir/ops/gather.h"
#include "weir/ops/slice.h"

namespace weir::onnx {
namespace {

// A scale or a zero point, to broadcast with `x`. It has one element, or one for each slice along
// the axis, or one for each block of those.
Result<Output> LinedUp(Call& call, const Output& x, const Output& parameter) {
  const int64_t given_axis = call.Int("axis", 1), block = call.Int("block_size", 0);
  if (block < 0) return InvalidArgument("block_size is ", block, " but cannot be negative");
  if (parameter.shape().num_elements() == 1 || call.opset() < 13) return AsScalar(parameter);
  WEIR_ASSIGN_OR_RETURN(const int axis, KnownAxis(x, given_axis));
  const int64_t size = x.shape()[axis];
  Shape wanted = {size};
  if (block > 0) {
    wanted = x.shape();
    wanted.set(axis, size == kAny ? kAny : size / block + (size % block != 0));
  }
  if (!parameter.shape().CompatibleWith(wanted) && (block > 0 || parameter.shape().rank() > 0)) {
    return InvalidArgument(
        "the scale and the zero point must be ", wanted, " for axis ", axis, " of ", x.shape(),
        block > 0 ? absl::StrCat(" in blocks of ", block) : "", ", but one is ", parameter.shape());
  }
  if (block == 0) return AlongAxis(parameter, axis, x.shape().rank());
  return Gather(parameter, FloorDiv(Iota(call, Dim(x, axis)), block), {axis});
}

bool IsPerTensor(Call& call) {
  call.Ignore("axis");
  const auto is_one = [&](int input) {
    return !call.has(input) || call.input(input).shape().num_elements() == 1;
  };
  return call.Int("block_size", 0) == 0 && is_one(1) && is_one(2);
}

// The scale at `input` and the zero after it, if they are known and each is one number.
std::optional<std::pair<float, int>> OnePair(const Call& call, int input) {
  const auto one = [&](int i) {
    return call.input(i).shape().num_elements() == 1 ? call.Reals(call.input(i)) : std::nullopt;
  };
  const auto scale = one(input), zero = call.has(input + 1) ? one(input + 1) : std::vector{0.0};
  if (!scale || !zero || call.input(input).dtype() != kFloat32 ||
      (call.has(input + 1) && !kByteIntegers.contains(call.input(input + 1).dtype()))) {
    return std::nullopt;
  }
  return std::pair(static_cast<float>(scale->front()), static_cast<int>(zero->front()));
}

Lowered LowerQuantizeLinear(Call& call) {
  const Output x = call.input(0);
  call.Ignore("saturate");  // It concerns only floats of 8 bits.
  const std::optional<DType> byte = ByteForNibble(call.Int("output_dtype", 0));
  WEIR_ASSIGN_OR_RETURN(
      const DType dtype,
      byte ? *byte : call.Type("output_dtype", call.has(2) ? call.input(2).dtype() : kUInt8));
  const DType of_scale = call.input(1).dtype();
  WEIR_ASSIGN_OR_RETURN(const DType precision,
                        call.Type("precision", kFloats.contains(of_scale) ? of_scale : kFloat32));
  const bool nibbles = byte || call.context().HasNibbles(call.input(2));
  if (IsPerTensor(call) && !nibbles && precision == kFloat32) {
    WEIR_ASSIGN_OR_RETURN(Output bytes, QuantizedResult(call, CastTo(x, kFloat32), 1, dtype));
    return bytes;
  }
  WEIR_ASSIGN_OR_RETURN(Output scale, ScaleIn(call, 1, call.Int("block_size", 0) > 0));
  WEIR_ASSIGN_OR_RETURN(scale, LinedUp(call, x, CastTo(scale, precision)));
  WEIR_ASSIGN_OR_RETURN(const Output zero, LinedUp(call, x, ZeroIn(call, 2)));
  if (!nibbles) return Quantized(CastTo(x, precision), scale, zero, dtype);
  const Output rounded = CastTo(Round(CastTo(x, precision) / scale), kFloat32) + zero;
  const int lowest = dtype == kInt8 ? -8 : 0;
  Output y = Cast(Minimum(Maximum(rounded, lowest), lowest + 15), dtype);
  if (y.ok()) call.context().nibble_values.insert(GraphAccess::ValueOf(y));
  return y;
}

Lowered LowerDequantizeLinear(Call& call) {
  const Output x = call.input(0);
  const int64_t block = call.Int("block_size", 0);
  WEIR_ASSIGN_OR_RETURN(const DType dtype, call.Type("output_dtype", call.input(1).dtype()));
  if (IsPerTensor(call)) {
    WEIR_ASSIGN_OR_RETURN(const Output y, DequantizedInput(call, 0));
    return CastTo(y, dtype);
  }
  const Output zeros = ZeroIn(call, 2);
  WEIR_ASSIGN_OR_RETURN(const Output scales, ScaleIn(call, 1, block > 0));
  WEIR_ASSIGN_OR_RETURN(const Output scale, LinedUp(call, x, scales));
  WEIR_ASSIGN_OR_RETURN(const Output zero, LinedUp(call, x, zeros));
  if (block == 0 || scale.shape().rank() == 0 || !x.shape().known() || !scales.shape().known())
    return CastTo(Dequantized(x, scale, zero), dtype);
  WEIR_ASSIGN_OR_RETURN(const int axis, KnownAxis(x, call.Int("axis", 1)));
  WEIR_ASSIGN_OR_RETURN(const Output y, DequantizedBlocks(x, scales, zeros, axis, block));
  return CastTo(y, dtype);
}

Lowered LowerDynamicQuantizeLinear(Call& call) { return Outputs(DynamicQuantize(call.input(0))); }

// A vector of parameters for the left factor has one for each of its rows.
Output PerRow(const Output& parameter) {
  const bool is_vector = parameter.shape().rank() == 1 && parameter.shape()[0] != 1;
  return is_vector ? ExpandDims(parameter, 1) : parameter;
}

Output ScalarIfOne(const Output& parameter) {
  return parameter.shape().num_elements() == 1 ? AsScalar(parameter) : parameter;
}

Output InputOrUnset(const Call& call, int input) {
  return call.has(input) ? call.input(input) : Output();
}

Lowered LowerMatMulInteger(Call& call) {
  return IntegerProduct(call.input(0), InputOrUnset(call, 2), call.input(1), InputOrUnset(call, 3));
}

// The two QLinear ops take a tensor, a scale and a zero point for each factor, and then the scale
// and the zero point of the result.
Lowered LowerQLinearMatMul(Call& call) {
  WEIR_ASSIGN_OR_RETURN(const Output a_scale, ScaleIn(call, 1));
  WEIR_ASSIGN_OR_RETURN(const Output b_scale, ScaleIn(call, 4));
  WEIR_ASSIGN_OR_RETURN(const Output scale, ScaleIn(call, 6));
  const Output sums = IntegerProduct(call.input(0), call.input(2), call.input(3), call.input(5));
  return Quantized(Cast(sums, kFloat32) * (PerRow(a_scale) * b_scale), ScalarIfOne(scale),
                   ScalarIfOne(ZeroIn(call, 7)), call.input(7).dtype());
}

// Its sums must be exact, which only float64 promises.
Lowered LowerConvInteger(Call& call) {
  WEIR_ASSIGN_OR_RETURN(const int rank, KnownRank(call.input(1), 3));
  const auto wide = [&](int input) {
    return call.has(input) ? Cast(call.input(input), kFloat64)
                           : Const(call.graph(), Tensor::Scalar(0.0));
  };
  WEIR_ASSIGN_OR_RETURN(
      const Output sums,
      Convolve(call, wide(0) - AsScalar(wide(2)), wide(1) - AlongAxis(wide(3), 0, rank), Output()));
  return Cast(sums, kInt32);
}

Lowered LowerQLinearConv(Call& call) {
  WEIR_ASSIGN_OR_RETURN(const int rank, KnownRank(call.input(3), 3));
  WEIR_ASSIGN_OR_RETURN(const Output x, DequantizedInput(call, 0));
  WEIR_ASSIGN_OR_RETURN(const Output scales, ScaleIn(call, 4));
  const Output filter =
      Dequantized(call.input(3), AlongAxis(scales, 0, rank), AlongAxis(ZeroIn(call, 5), 0, rank));
  const Output bias = call.has(8) ? Cast(call.input(8), kFloat32) *
                                        (AsScalar(CastTo(call.input(1), kFloat32)) * scales)
                                  : Output();
  WEIR_ASSIGN_OR_RETURN(const Output y, Convolve(call, x, filter, bias));
  WEIR_ASSIGN_OR_RETURN(Output bytes, QuantizedResult(call, y, 6, kUInt8));
  return bytes;
}

constexpr OpRow kQuantizationRows[] = {
    {"ConvInteger", {2, 4}, LowerConvInteger},
    {"DequantizeLinear", {2, 3}, LowerDequantizeLinear},
    {"DynamicQuantizeLinear", 1, LowerDynamicQuantizeLinear},
    {"MatMulInteger", {2, 4}, LowerMatMulInteger},
    {"QLinearConv", {8, 9}, LowerQLinearConv},
    {"QLinearMatMul", 8, LowerQLinearMatMul},
    {"QuantizeLinear", {2, 3}, LowerQuantizeLinear},
};

// The first that is not allowed.
Result<std::optional<float>> BadScale(const Constant& scales, bool of_blocks) {
  WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<const Tensor> loaded, scales.Load());
  return VisitDType<kNumbers>(
      scales.dtype(), [&]<typename T>(std::type_identity<T>) -> std::optional<float> {
        const T* const all = static_cast<const T*>(loaded->data());
        const int64_t count = loaded->num_elements();
        const float floor = of_blocks ? -INFINITY : 0;
        const auto is_bad = [=](T scale) {
          const auto value = static_cast<float>(scale);
          return int{!(value > floor)} | int{!(value < INFINITY)};
        };
        int bad = 0;  // A model has millions.
#pragma omp simd reduction(| : bad)
        for (int64_t i = 0; i < count; ++i) bad |= is_bad(all[i]);
        return bad == 0
                   ? std::nullopt
                   : std::optional(static_cast<float>(*std::find_if(all, all + count, is_bad)));
      });
}

bool IsDynamicScale(Value scale) {
  while (scale.node->Is("Identity")) scale = scale.node->inputs[0];
  return scale.node->Is("_DynamicQuantize");
}

}  // namespace

std::span<const OpRow> QuantizationRows() { return kQuantizationRows; }

Result<Output> ScaleIn(Call& call, int input, bool of_blocks) {
  const Output given = call.input(input);
  WEIR_RETURN_IF_ERROR(given.status());
  Output scales = CastTo(given, kFloat32);
  const std::string rule = absl::StrCat("the scale in input ", input, " must be finite",
                                        of_blocks ? "" : " and above zero");
  if (const ConstantPtr& known = GraphAccess::ValueOf(given).constant()) {
    WEIR_ASSIGN_OR_RETURN(const std::optional<float> bad, BadScale(*known, of_blocks));
    if (bad) return InvalidArgument(rule, ", but is ", *bad);
    return scales;
  }
  if (IsDynamicScale(GraphAccess::ValueOf(given))) return scales;
  const Output all = Reshape(scales, {-1});
  const Output allowed = of_blocks ? IsFinite(all) : LogicalAnd(IsFinite(all), Greater(all, 0));
  const ControlScope checked(call.graph(), {Assert(All(allowed, 0), {Tensor::Scalar(rule)})});
  return Identity(scales);
}

Output ZeroIn(const Call& call, int input) {
  return call.has(input) ? CastTo(call.input(input), kFloat32) : Const(call.graph(), 0.0);
}

Output Quantized(const Output& x, const Output& scale, const Output& zero, DType dtype) {
  return Saturate(CastTo(Round(x / scale), kFloat32) + zero, dtype);
}

Output Dequantized(const Output& x, const Output& scale, const Output& zero) {
  return (CastTo(x, kFloat32) - zero) * scale;
}

// The blocks get an axis of their own, so the scales never have to be as many as the elements.
Result<Output> DequantizedBlocks(const Output& x, const Output& scales, const Output& zeros,
                                 int axis, int64_t block) {
  const Shape shape = x.shape();
  const int64_t size = shape[axis], length = std::clamp<int64_t>(size, 1, block),
                count = (size + length - 1) / length;
  Shape blocks = shape, padded = shape;
  blocks.set(axis, count);
  padded.set(axis, count * length);
  for (const Output& parameter : {scales, zeros}) {
    WEIR_RETURN_IF_ERROR(parameter.status());
    if (parameter.shape().rank() == 0 || parameter.shape() == blocks) continue;
    return InvalidArgument("the scales and the zero points must be ", blocks, " for axis ", axis,
                           " of ", shape, " in blocks of ", block, ", but one is ",
                           parameter.shape());
  }
  const auto sizes = [](const Shape& of) { return Ints(of.begin(), of.end()); };
  const auto by_block = [&](const Output& parameter) {
    return parameter.shape().rank() == 0 ? parameter : ExpandDims(parameter, axis + 1);
  };
  Ints margins(2 * shape.rank(), 0);
  margins[2 * axis + 1] = count * length - size;
  const Output whole = padded == shape ? x : Pad(x, Tensor::Of(margins, {shape.rank(), 2}));
  const Output y = Dequantized(Reshape(whole, sizes(WithAxis(blocks, axis + 1, length))),
                               by_block(scales), by_block(zeros));
  return padded == shape ? Reshape(y, sizes(shape))
                         : SliceAlong(Reshape(y, sizes(padded)), axis, 0, size);
}

Result<Output> DequantizedInput(Call& call, int input) {
  WEIR_ASSIGN_OR_RETURN(const Output scale, ScaleIn(call, input + 1));
  const auto pair =
      kByteIntegers.contains(call.input(input).dtype()) ? OnePair(call, input + 1) : std::nullopt;
  if (pair) return DequantizeLinear(call.input(input), pair->first, pair->second);
  return Dequantized(call.input(input), AsScalar(scale), AsScalar(ZeroIn(call, input + 2)));
}

Result<Output> QuantizedResult(Call& call, const Output& x, int input, DType usual) {
  WEIR_ASSIGN_OR_RETURN(const Output scale, ScaleIn(call, input));
  const DType dtype = call.has(input + 1) ? call.input(input + 1).dtype() : usual;
  const auto pair = kByteIntegers.contains(dtype) ? OnePair(call, input) : std::nullopt;
  if (pair) return QuantizeLinear(x, pair->first, pair->second, dtype);
  return Quantized(x, AsScalar(scale), AsScalar(ZeroIn(call, input + 1)), dtype);
}

Output IntegerProduct(const Output& a, const Output& a_zero, const Output& b,
                      const Output& b_zero) {
  const auto is_one = [](const Output& zero) {
    return GraphAccess::IsUnset(zero) || zero.shape().num_elements() == 1;
  };
  const auto is_fixed = [](const Output& x) {
    return GraphAccess::IsUnset(x) || (x.ok() && GraphAccess::ValueOf(x).constant() != nullptr);
  };
  // Where no rule would make the product in int32 fast, floats are faster.
  const bool has_ranks = a.shape().rank() >= 2 && b.shape().rank() >= 2;
  const bool has_weights =
      b.shape().rank() == 2 && is_fixed(b) && is_fixed(b_zero) && is_one(a_zero);
  const DType dtype = has_ranks && !has_weights ? kFloat32 : kInt32;
  const auto centred = [&](const Output& x, const Output& zero, bool by_row) {
    if (GraphAccess::IsUnset(zero)) return Cast(x, dtype);
    const Output wide = Cast(zero, dtype);
    return Cast(x, dtype) - (is_one(zero) ? AsScalar(wide) : by_row ? PerRow(wide) : wide);
  };
  const Output left = centred(a, a_zero, true), right = centred(b, b_zero, false);
  return dtype == kInt32 || !left.ok() || !right.ok() ? MatrixProduct(left, right)
                                                      : ExactProduct(left, right);
}

}  // namespace weir::onnx
