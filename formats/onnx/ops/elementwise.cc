// Arithmetic, logic, activations and casts.

#include "weir/formats/onnx/ops/arrays.h"
#include "weir/formats/onnx/ops/op_table.h"

namespace weir::onnx {
namespace {

constexpr DTypeSet kUnsigned = {kUInt8, kUInt16, kUInt32, kUInt64};

template <Output (*kBuild)(const Input&)>
Lowered Unary(Call& call) {
  return kBuild(call.input(0));
}

// Before opset 7 an attribute could line the second operand up with other axes than the last.
Result<Output> SecondOperand(Call& call) {
  Output b = call.input(1);
  if (call.opset() >= 7 || !call.Flag("broadcast") || !call.has("axis")) return b;
  WEIR_ASSIGN_OR_RETURN(const int axis, KnownAxis(call.input(0), call.Int("axis", 0)));
  WEIR_ASSIGN_OR_RETURN(const int rank, KnownRank(b));
  for (int i = axis + rank; i < call.input(0).shape().rank(); ++i) b = ExpandDims(b, -1);
  return b;
}

template <Output (*kBuild)(const Input&, const Input&)>
Lowered Binary(Call& call) {
  WEIR_ASSIGN_OR_RETURN(const Output b, SecondOperand(call));
  return kBuild(call.input(0), b);
}

template <Output (*kBuild)(const Input&, const Input&)>
Lowered Variadic(Call& call) {
  Output result = call.input(0);
  for (const Output& next : call.inputs(1)) result = kBuild(result, next);
  return result;
}

// For a formula of several ops.
template <Output (*kFormula)(Call&, const Output&)>
Lowered Activation(Call& call) {
  return CastTo(kFormula(call, Widened(call.input(0))), call.input(0).dtype());
}

// An activation of the first input, times the second.
template <Output (*kFormula)(Call&, const Output&)>
Lowered Gated(Call& call) {
  const Output gate = kFormula(call, Widened(call.input(0)));
  return CastTo(gate * Widened(call.input(1)), call.input(0).dtype());
}

Output Times(const Output& x, float factor) { return factor == 1 ? x : x * factor; }
Output Saturated(const Output& x) { return Minimum(Maximum(x, 0), 1); }

Output CeluOf(Call& call, const Output& x) {
  const float alpha = call.Float("alpha", 1);
  return Select(Less(x, 0), Expm1(Minimum(x, 0) / alpha) * alpha, x);
}

Output ScaledElu(const Output& x, float alpha) {
  return alpha == 1 ? Elu(x) : Select(Less(x, 0), Expm1(x) * alpha, x);
}

Output EluOf(Call& call, const Output& x) { return ScaledElu(x, call.Float("alpha", 1)); }

Output SeluOf(Call& call, const Output& x) {
  return ScaledElu(x, call.Float("alpha", 1.67326319F)) * call.Float("gamma", 1.05070102F);
}

Output GeluOf(Call& call, const Output& x) {
  const std::string approximation = call.String("approximate", "none");
  if (approximation == "none" || approximation == "tanh") return Gelu(x, {approximation == "tanh"});
  return Output(Unimplemented("by '", approximation, "'"));
}

Output HardSigmoidOf(Call& call, const Output& x) {
  return Saturated(x * call.Float("alpha", 0.2F) + call.Float("beta", 0.5F));
}

Output HardSwishOf(Call& /*call*/, const Output& x) { return x * Saturated(x * (1.0 / 6) + 0.5); }

Output LeakyReluOf(Call& call, const Output& x) {
  return LeakyRelu(x, {call.Float("alpha", 0.01F)});
}

Output MishOf(Call& /*call*/, const Output& x) { return x * Tanh(Softplus(x)); }

Output ShrinkOf(Call& call, const Output& given) {
  const Output x = kIntegers.contains(given.dtype()) ? Cast(given, kFloat64) : given;
  const float bias = call.Float("bias", 0), bound = call.Float("lambd", 0.5F);
  return Select(Less(x, -bound), x + bias, Select(Greater(x, bound), x - bias, 0));
}

Output SwishOf(Call& call, const Output& x) {
  return x * Sigmoid(Times(x, call.Float("alpha", 1)));
}

Output ThresholdedReluOf(Call& call, const Output& x) {
  return Select(Greater(x, call.Float("alpha", 1)), x, 0);
}

Lowered LowerPRelu(Call& call) {
  const Output x = call.input(0);
  Output slope = call.input(1);
  if (call.opset() < 7 && slope.shape().rank() == 1 && x.shape().rank() > 1) {
    slope = AlongAxis(slope, 1, x.shape().rank());
  }
  return Select(Less(x, 0), x * slope, x);
}

Lowered LowerAbs(Call& call) {
  return kUnsigned.contains(call.input(0).dtype()) ? call.input(0) : Abs(call.input(0));
}

Lowered LowerSign(Call& call) {
  const Output x = call.input(0);
  return kUnsigned.contains(x.dtype()) ? Minimum(x, 1) : Sign(x);
}

Lowered LowerErf(Call& call) {
  const Output x = call.input(0);
  return kFloats.contains(x.dtype()) ? Erf(x) : Cast(Erf(Cast(x, kFloat64)), x.dtype());
}

Lowered LowerDiv(Call& call) {
  return kFloats.contains(call.input(0).dtype()) ? Binary<RealDiv>(call)
                                                 : Binary<TruncateDiv>(call);
}

Lowered LowerMod(Call& call) {
  return call.Flag("fmod") ? Binary<TruncateMod>(call) : Binary<FloorMod>(call);
}

// The exponent may have another dtype than the base.
Lowered LowerPow(Call& call) {
  const Output base = call.input(0);
  WEIR_ASSIGN_OR_RETURN(const Output exponent, SecondOperand(call));
  if (exponent.shape().rank() <= std::max(base.shape().rank(), 0)) {
    const std::optional<std::vector<double>> known = call.Reals(exponent);
    if (known == std::vector{2.0}) return Square(base);
    if (known == std::vector{3.0}) return Square(base) * base;
  }
  const bool mixed = kIntegers.contains(base.dtype()) && kFloats.contains(exponent.dtype());
  const Output wide = mixed ? Cast(base, kFloat64) : Widened(base);
  return CastTo(Pow(wide, CastTo(exponent, wide.dtype())), base.dtype());
}

Lowered LowerMean(Call& call) {
  Output sum = Widened(call.input(0));
  for (const Output& next : call.inputs(1)) sum = sum + Widened(next);
  return CastTo(sum / call.num_inputs(), call.input(0).dtype());
}

Lowered LowerClip(Call& call) {
  const auto bound = [&](int position, std::string_view name) -> std::optional<Output> {
    if (call.has(position)) return call.input(position);
    if (call.opset() >= 11 || !call.has(name)) return std::nullopt;
    return CastTo(Const(call.graph(), call.Float(name, 0)), call.input(0).dtype());
  };
  const std::optional<Output> low = bound(1, "min"), high = bound(2, "max");
  Output x = call.input(0);
  // This one fuses with a convolution.
  if (low && high && call.Reals(*low) == std::vector{0.0} &&
      call.Reals(*high) == std::vector{6.0}) {
    return Relu6(x);
  }
  if (low) x = Maximum(x, AsScalar(*low));
  return high ? Minimum(x, AsScalar(*high)) : x;
}

Lowered LowerIsInf(Call& call) {
  const Output x = call.input(0);
  const bool negative = call.Flag("detect_negative", true),
             positive = call.Flag("detect_positive", true);
  Output found = IsInf(x);
  if (!negative) found = LogicalAnd(found, Greater(x, 0));
  return positive ? found : LogicalAnd(found, Less(x, 0));
}

Lowered LowerBitwiseNot(Call& call) {
  const Output x = call.input(0);
  return kUnsigned.contains(x.dtype()) ? Highest(x.dtype()) - x : -1 - x;
}

// Weir clamps the amount, where ONNX shifts everything out.
Lowered LowerBitShift(Call& call) {
  const Output x = call.input(0), bits = call.input(1);
  const auto direction = call.Required<std::string>("direction");
  const int64_t width = 8 * SizeOf(x.dtype());
  const Output fits = LogicalAnd(GreaterEqual(bits, 0), Less(bits, width));
  if (direction == "LEFT") return Select(fits, LeftShift(x, bits), 0);
  if (direction != "RIGHT") return InvalidArgument("its direction is '", direction, "'");
  return Select(fits, RightShift(x, bits), RightShift(RightShift(x, width - 1), 1));
}

Lowered LowerWhere(Call& call) {
  if (call.input(1).dtype() == kString) return Unimplemented("of strings");
  return Select(call.input(0), call.input(1), call.input(2));
}

Lowered Convert(Call& call, DType dtype) {
  // These concern only dtypes of 8 bits or fewer.
  call.Ignore("saturate");
  call.Ignore("round_mode");
  const Output x = call.input(0);
  if ((x.dtype() == kString) != (dtype == kString))
    return Unimplemented("between strings and numbers");
  // Nibbles that become bytes are no longer the same value.
  return call.context().HasNibbles(x) ? Cast(Cast(x, kInt32), dtype) : CastTo(x, dtype);
}

Lowered LowerCast(Call& call) {
  WEIR_ASSIGN_OR_RETURN(const DType dtype, call.Type("to", kUnknownDType));
  return Convert(call, dtype);
}

Lowered LowerCastLike(Call& call) {
  if (call.context().HasNibbles(call.input(1))) return Unimplemented("to 4-bit integers");
  return Convert(call, call.input(1).dtype());
}

Lowered LowerBitCast(Call& call) {
  WEIR_ASSIGN_OR_RETURN(const DType dtype, call.Type("to", kUnknownDType));
  const Output x = call.input(0).dtype() == kBool ? Cast(call.input(0), kUInt8) : call.input(0);
  if (SizeOf(x.dtype()) != SizeOf(dtype)) {
    return InvalidArgument(x.dtype(), " and ", dtype, " differ in width");
  }
  return dtype == kBool ? Cast(x, kBool) : Bitcast(x, dtype);
}

constexpr OpRow kElementwiseRows[] = {
    {"Abs", 1, LowerAbs},
    {"Acos", 1, Unary<Acos>},
    {"Acosh", 1, Unary<Acosh>},
    {"Add", 2, Binary<Add>},
    {"And", 2, Binary<LogicalAnd>},
    {"Asin", 1, Unary<Asin>},
    {"Asinh", 1, Unary<Asinh>},
    {"Atan", 1, Unary<Atan>},
    {"Atanh", 1, Unary<Atanh>},
    {"BitCast", 1, LowerBitCast},
    {"BitShift", 2, LowerBitShift},
    {"BitwiseAnd", 2, Binary<BitwiseAnd>},
    {"BitwiseNot", 1, LowerBitwiseNot},
    {"BitwiseOr", 2, Binary<BitwiseOr>},
    {"BitwiseXor", 2, Binary<BitwiseXor>},
    {"Cast", 1, LowerCast},
    {"CastLike", 2, LowerCastLike},
    {"Ceil", 1, Unary<Ceil>},
    {"Celu", 1, Activation<CeluOf>},
    {"Clip", {1, 3}, LowerClip},
    {"Cos", 1, Unary<Cos>},
    {"Cosh", 1, Unary<Cosh>},
    {"Div", 2, LowerDiv},
    {"Elu", 1, Activation<EluOf>},
    {"Equal", 2, Binary<Equal>},
    {"Erf", 1, LowerErf},
    {"Exp", 1, Unary<Exp>},
    {"Expm1", 1, Unary<Expm1>},
    {"Floor", 1, Unary<Floor>},
    {"GeGLU", 2, Gated<GeluOf>},
    {"Gelu", 1, Activation<GeluOf>},
    {"Greater", 2, Binary<Greater>},
    {"GreaterOrEqual", 2, Binary<GreaterEqual>},
    {"HardSigmoid", 1, Activation<HardSigmoidOf>},
    {"HardSwish", 1, Activation<HardSwishOf>},
    {"IsInf", 1, LowerIsInf},
    {"IsNaN", 1, Unary<IsNan>},
    {"LeakyRelu", 1, Activation<LeakyReluOf>},
    {"Less", 2, Binary<Less>},
    {"LessOrEqual", 2, Binary<LessEqual>},
    {"Log", 1, Unary<Log>},
    {"Log1p", 1, Unary<Log1p>},
    {"Max", {1, kMany}, Variadic<Maximum>},
    {"Mean", {1, kMany}, LowerMean},
    {"Min", {1, kMany}, Variadic<Minimum>},
    {"Mish", 1, Activation<MishOf>},
    {"Mod", 2, LowerMod},
    {"Mul", 2, Binary<Mul>},
    {"Neg", 1, Unary<Neg>},
    {"Not", 1, Unary<LogicalNot>},
    {"Or", 2, Binary<LogicalOr>},
    {"PRelu", 2, LowerPRelu},
    {"Pow", 2, LowerPow},
    {"Reciprocal", 1, Unary<Reciprocal>},
    {"Relu", 1, Unary<Relu>},
    {"Round", 1, Unary<Round>},
    {"Selu", 1, Activation<SeluOf>},
    {"Shrink", 1, Activation<ShrinkOf>},
    {"Sigmoid", 1, Unary<Sigmoid>},
    {"Sign", 1, LowerSign},
    {"Sin", 1, Unary<Sin>},
    {"Sinh", 1, Unary<Sinh>},
    {"Softplus", 1, Unary<Softplus>},
    {"Softsign", 1, Unary<Softsign>},
    {"Sqrt", 1, Unary<Sqrt>},
    {"Sub", 2, Binary<Sub>},
    {"Sum", {1, kMany}, Variadic<Add>},
    {"SwiGLU", 2, Gated<SwishOf>},
    {"Swish", 1, Activation<SwishOf>},
    {"Tan", 1, Unary<Tan>},
    {"Tanh", 1, Unary<Tanh>},
    {"ThresholdedRelu", 1, Activation<ThresholdedReluOf>},
    {"Where", 3, LowerWhere},
    {"Xor", 2, Binary<NotEqual>},
};

}  // namespace

std::span<const OpRow> ElementwiseRows() { return kElementwiseRows; }

}  // namespace weir::onnx
