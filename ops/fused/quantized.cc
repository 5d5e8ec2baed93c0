#include "weir/ops/fused/quantized.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/graph/sizes.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/elementwise_rows.h"
#include "weir/ops/gather.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/logic.h"
#include "weir/ops/math.h"
#include "weir/ops/matmul.h"
#include "weir/ops/op_rows.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reduce.h"
#include "weir/ops/reshape.h"
#include "weir/ops/slice.h"
#include "weir/ops/window_ops.h"

namespace weir {
namespace {

Attrs QuantizationAttrs(std::span<const Quantization> all) {
  std::vector<float> scales;
  std::vector<int64_t> numbers;
  for (const auto& [scale, zero, low, high] : all) {
    scales.push_back(scale);
    numbers.insert(numbers.end(), {zero, low, high});
  }
  return {{"scales", scales}, {"zero_low_high", numbers}};
}

Params ParseQuantization(AttrReader& attrs) {
  const auto scales = attrs.Get<std::vector<float>>("scales");
  const auto numbers = attrs.Get<std::vector<int64_t>>("zero_low_high");
  const auto at = [&](size_t i) {
    const auto number = [&](size_t k) { return static_cast<int>(numbers[3 * i + k]); };
    return Quantization{scales[i], number(0), number(1), number(2)};
  };
  return scales.size() == 1 ? Params::Of(at(0)) : Params::Of(Quantizations{at(0), at(1)});
}

template <DType kDType>
Status InferBroadcast(Inference& node) {
  WEIR_ASSIGN_OR_RETURN(Shape shape, BroadcastShape(node));
  node.AddOutput(kDType, std::move(shape));
  return {};
}

template <DType kDType>
constexpr OpDef Scaling(std::string_view name, const Schema& schema) {
  OpDef op = Elementwise(name, schema, InferBroadcast<kDType>);
  op.parse = ParseQuantization;
  return op;
}

constexpr OpDef kQuantizeOp = Scaling<kUInt8>("_Quantize", "x: float32 -> y: uint8");
constexpr OpDef kDequantizeOp = Scaling<kFloat32>("_Dequantize", "x: uint8 -> y: float32");
constexpr OpDef kAddBytesOp = Scaling<kFloat32>("_AddBytes", "a: uint8, b: uint8 -> y: float32");
constexpr OpDef kMultiplyBytesOp =
    Scaling<kFloat32>("_MulBytes", "a: uint8, b: uint8 -> y: float32");

std::vector<Output> DecomposeLinear(const Node& node) {
  const auto [scale, zero, low, high] = node.params.as<Quantization>();
  const Output x = node.input(0);
  if (x.dtype() != kFloat32) return {(Cast(x, kFloat32) - zero) * scale};
  return {Cast(Minimum(Maximum(Round(x / scale) + zero, low), high), node.outputs[0].dtype)};
}

// Weights are taken apart at once, so that they are folded.
template <DType kDType>
constexpr OpDef Linear(std::string_view name, const Schema& schema) {
  OpDef op = Scaling<kDType>(name, schema);
  op.lower = [](const Node& node) {
    return node.inputs[0].constant() ? DecomposeLinear(node) : std::vector<Output>();
  };
  op.decompose = DecomposeLinear;
  op.gradient = ThroughDecomposition;
  return op;
}

template <DType kDType>
constexpr OpDef kQuantizeLinearOp = Linear<kDType>("_QuantizeLinear", "x: float32 -> y: T");
constexpr OpDef kDequantizeLinearOp =
    Linear<kFloat32>("_DequantizeLinear", {"x: T -> y: float32", kByteIntegers});

std::vector<Output> DecomposeUnpackBits(const Node& node) {
  const int bits = node.params.as<int>();
  std::vector<Output> parts;
  for (int shift = 0; shift < 8; shift += bits)
    parts.push_back(BitwiseAnd(RightShift(node.input(0), shift), (1 << bits) - 1));
  const Shape& shape = node.outputs[0].shape;
  return {Reshape(Stack(parts, -1), std::vector<int64_t>(shape.begin(), shape.end()))};
}

Result<Shape> UnpackedShape(const Inference& node) {
  Shape shape = node.shape(0);
  if (!shape.known() || shape.rank() == 0)
    return InvalidArgument("packed numbers must have an axis, and a known size");
  WEIR_ASSIGN_OR_RETURN(const int64_t size,
                        MultiplySizes(shape.sizes().back(), 8 / node.params<int>()));
  shape.set(shape.rank() - 1, size);
  return shape;
}

constexpr OpDef kUnpackBitsOp = {
    .name = "_UnpackBits",
    .schema = "bytes: uint8 -> numbers: uint8; bits: int",
    .parse =
        [](AttrReader& attrs) { return Params::Of(static_cast<int>(attrs.Get<int64_t>("bits"))); },
    .infer = InferWithShape<UnpackedShape>,
    .decompose = DecomposeUnpackBits};

constexpr OpDef kMeanOfBytesOp = {.name = "_MeanOfBytes",
                                  .schema = "images: uint8 -> means: float32",
                                  .parse = ParseQuantization,
                                  .infer = [](Inference& node) {
                                    node.AddOutput(kFloat32,
                                                   {node.shape(0)[0], 1, 1, node.shape(0)[3]});
                                    return Status();
                                  }};

ByteTable BytesOf(const Constant& table) {
  ByteTable bytes;
  std::memcpy(bytes.data(), table.held()->data(), bytes.size());
  return bytes;
}

ByteTable BytesInOrder(uint8_t first = 0) {
  ByteTable bytes;
  std::iota(bytes.begin(), bytes.end(), first);
  return bytes;
}

Output TableOf(const Output& beside, const ByteTable& bytes, DType dtype) {
  Tensor table = Tensor::Zeros(dtype, {std::ssize(bytes)});
  if (table.ok()) std::memcpy(table.mutable_data(), bytes.data(), bytes.size());
  return Const(GraphOf(beside), std::move(table));
}

template <DType kDType>
constexpr OpDef kLookUpOp = {
    .name = "_LookUp",
    .schema = {"x: T -> y: U; table: tensor", kByteIntegers, kByteIntegers},
    .parse =
        [](AttrReader& attrs) { return Params::Of(BytesOf(*attrs.Get<ConstantPtr>("table"))); },
    .infer = InferBroadcast<kDType>,
    .traits = {.elementwise = true},
    .decompose =
        [](const Node& node) {
          const Output table = TableOf(node.input(0), node.params.as<ByteTable>(), kDType);
          return std::vector{Gather(table, BitwiseAnd(Cast(node.input(0), kInt32), 255))};
        }};

// By the time that this is lowered, its table has been folded.
constexpr OpDef kTabulateOp = {
    .name = "_Tabulate",
    .schema = {"x: T, table: U -> y: U", kByteIntegers, kByteIntegers},
    .infer = InferWithShape<[](const Inference& node) { return Result<Shape>(node.shape(0)); }, 1>,
    .lower = [](const Node& node) {
      const ConstantPtr& table = node.inputs[1].constant();
      if (table->dtype() == node.inputs[0].dtype() && BytesOf(*table) == BytesInOrder())
        return std::vector{node.input(0)};
      return std::vector{AddNode(table->dtype() == kInt8 ? kLookUpOp<kInt8> : kLookUpOp<kUInt8>,
                                 {node.input(0)}, {{"table", table}})};
    }};

std::vector<Output> DecomposeDynamicQuantize(const Node& node) {
  const Output x = node.input(0), all = Reshape(x, {-1});
  const Output low = Minimum(Min(all, 0), 0), high = Maximum(Max(all, 0), 0);
  const Output scale = Select(Equal(low, high), 1, (high - low) / 255);
  const auto saturated = [](const Output& y) { return Cast(Minimum(Maximum(y, 0), 255), kUInt8); };
  const Output zero = saturated(Round(-low / scale));
  return {saturated(Round(x / scale) + Cast(zero, kFloat32)), scale, zero};
}

constexpr OpDef kDynamicQuantizeOp = {
    .name = "_DynamicQuantize",
    .schema = "x: float32 -> y: uint8, scale: float32, zero: uint8",
    .infer =
        [](Inference& node) {
          node.AddOutput(kUInt8, node.shape(0));
          node.AddOutput(kFloat32, {});
          node.AddOutput(kUInt8, {});
          return Status();
        },
    .size_of = SizeOfFirstInput,
    .decompose = DecomposeDynamicQuantize,
    .gradient = ThroughDecomposition};

constexpr Schema kIntegerSchema = {
    "x: uint8, weights: T, zero: uint8, weight_zeros: int32 -> sums: int32", kByteIntegers};

Status InferIntegerMatMul(Inference& node) {
  Shape shape = node.shape(kIntegerX);
  const Shape& weights = node.shape(kIntegerWeights);
  if (const int64_t depth = shape.sizes().back(); depth != kAny && depth != weights[0])
    return InvalidArgument("the inner sizes ", depth, " and ", weights[0], " must be equal");
  shape.set(shape.rank() - 1, weights[1]);
  node.AddOutput(kInt32, std::move(shape));
  return {};
}

std::vector<Output> DecomposeIntegerMatMul(const Node& node) {
  const auto wide = [&](IntegerInput input) { return Cast(node.input(input), kFloat32); };
  return {ExactProduct(wide(kIntegerX) - wide(kIntegerZero),
                       wide(kIntegerWeights) - wide(kIntegerWeightZeros))};
}

constexpr OpDef kIntegerMatMulOp = {.name = "_IntegerMatMul",
                                    .schema = kIntegerSchema,
                                    .infer = InferIntegerMatMul,
                                    .size_of =
                                        [](Sizes& sizes, const Node& node, int axis) {
                                          return axis + 1 < node.outputs[0].shape.rank()
                                                     ? SizeOfFirstInput(sizes, node, axis)
                                                     : std::nullopt;
                                        },
                                    .decompose = DecomposeIntegerMatMul};

constexpr OpDef kIntegerConvOp = {
    .name = "_IntegerConv",
    .schema =
        {"x: uint8, weights: T, zero: uint8, weight_zeros: int32 -> sums: int32; strides: [int], "
         "padding: string, explicit_paddings: [int] = [], data_format: string, dilations: [int]",
         kByteIntegers},
    .parse =
        [](AttrReader& attrs) { return Params::Of(Window::Parse(attrs, Window::kConvolution, 2)); },
    .infer = [](Inference& node) -> Status {
      WEIR_RETURN_IF_ERROR(InferWindowOp(node));
      node.AddOutput(kInt32, node.TakeOutputs()[0].shape);
      return {};
    },
    .size_of = BatchOfWindowOp};

constexpr OpDef kEncodedOp = {
    .name = "_Encoded",
    .schema = {"whole: float32, values: T, scales: float32, zeros: float32, nibbles: Tnibbles... "
               "-> y: float32; "
               "may_round: bool",
               kByteIntegers | kHalves},
    .infer = InferLikeInput,
    .lower = [](const Node& node) {
      const auto part = [&](int i) { return node.inputs[i].constant(); };
      const Encoding encoding = {part(1), part(2), part(3),
                                 std::get<bool>(node.attrs.at("may_round")),
                                 node.inputs.size() > 4 ? part(4) : nullptr};
      const Graph graph = GraphOf(node.input(0));
      return std::vector{AddNode(kConstOp, {}, ConstAttrs(Constant::Encoded(part(0), encoding)),
                                 {.graph = &graph})};
    }};

std::vector<Input> InputsFor(const IntegerFactors& factors) {
  return {factors.x, factors.weights, factors.zero, factors.weight_zeros};
}

}  // namespace

Output QuantizeLinear(const Output& x, float scale, int zero, DType dtype) {
  const int low = dtype == kInt8 ? -128 : 0;
  const Quantization how = {scale, zero, low, low + 255};
  return AddNode(dtype == kInt8 ? kQuantizeLinearOp<kInt8> : kQuantizeLinearOp<kUInt8>, {x},
                 QuantizationAttrs({&how, 1}));
}

Output DequantizeLinear(const Output& bytes, float scale, int zero) {
  const Quantization how = {scale, zero};
  return AddNode(kDequantizeLinearOp, {bytes}, QuantizationAttrs({&how, 1}));
}

Output Quantize(const Output& x, const Quantization& how) {
  return AddNode(kQuantizeOp, {x}, QuantizationAttrs({&how, 1}));
}

Output Dequantize(const Output& bytes, const Quantization& how) {
  const Quantization unbounded = {how.scale, how.zero};
  return AddNode(kDequantizeOp, {bytes}, QuantizationAttrs({&unbounded, 1}));
}

Output AddBytes(const Output& a, const Output& b, const Quantizations& how) {
  return AddNode(kAddBytesOp, {a, b}, QuantizationAttrs(how));
}

Output MultiplyBytes(const Output& a, const Output& b, const Quantizations& how) {
  return AddNode(kMultiplyBytesOp, {a, b}, QuantizationAttrs(how));
}

Output MeanOfBytes(const Output& images, const Quantization& how) {
  return AddNode(kMeanOfBytesOp, {images}, QuantizationAttrs({&how, 1}));
}

Output LookUp(const Output& x, const Output& table) { return AddNode(kTabulateOp, {x, table}); }

Output EveryByte(const Output& like) { return TableOf(like, BytesInOrder(), like.dtype()); }

Output FlipSign(const Output& bytes) {
  return LookUp(bytes, TableOf(bytes, BytesInOrder(128), bytes.dtype() == kInt8 ? kUInt8 : kInt8));
}

std::vector<Output> DynamicQuantize(const Output& x) {
  return AllOutputs(AddNode(kDynamicQuantizeOp, {x}), 3);
}

Output IntegerMatMul(const IntegerFactors& factors) {
  return AddNode(kIntegerMatMulOp, InputsFor(factors));
}

Output IntegerConv(const IntegerFactors& factors, const Window& window) {
  return AddNode(kIntegerConvOp, InputsFor(factors), window.ToAttrs(Window::kConvolution));
}

// A sum of 256 such products stays below 2^24 and so is exact, and the depth is taken that much at
// a time.
Output ExactProduct(const Output& a, const Output& b) {
  constexpr int64_t kExactDepth = 256, kMostParts = 256;
  const int a_rank = a.shape().rank(), b_rank = b.shape().rank();
  const int64_t depth = b.shape()[b_rank - 2];
  if (depth == kAny || depth > kExactDepth * kMostParts)
    return BatchMatMul(Cast(a, kInt32), Cast(b, kInt32));
  Output sum;
  for (int64_t first = 0; first == 0 || first < depth; first += kExactDepth) {
    const auto part = [&](const Output& x, int rank, int axis) {
      std::vector<int64_t> begin(rank, 0), size(rank, -1);
      begin[axis] = first;
      if (first + kExactDepth < depth) size[axis] = kExactDepth;
      return depth <= kExactDepth ? x : Slice(x, begin, size);
    };
    const Output product =
        Cast(BatchMatMul(part(a, a_rank, a_rank - 1), part(b, b_rank, b_rank - 2)), kInt32);
    sum = first == 0 ? product : sum + product;
  }
  return sum;
}

Output UnpackBits(const Output& bytes, int bits) {
  return bits == 8 ? bytes : AddNode(kUnpackBitsOp, {bytes}, {{"bits", int64_t{bits}}});
}

Output Encoded(const Output& whole, const Output& values, const Output& scales, const Output& zeros,
               bool may_round, const Output& nibbles) {
  std::vector<Input> inputs = {whole, values, scales, zeros};
  if (nibbles.ok()) inputs.emplace_back(nibbles);
  return AddNode(kEncodedOp, inputs, {{"may_round", may_round}});
}

}  // namespace weir
