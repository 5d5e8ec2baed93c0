// The norms, activations and products that ONNX Runtime's optimiser fuses. They are taken apart
// again, for Weir's own rules to fuse.

#include "weir/formats/onnx/ops/arrays.h"
#include "weir/formats/onnx/ops/op_table.h"
#include "weir/formats/onnx/ops/products.h"
#include "weir/ops/fused/transformer.h"
#include "weir/ops/gather.h"
#include "weir/ops/repeat.h"

namespace weir::onnx {
namespace {

constexpr float kRuntimeEpsilon = 1e-12F;

// `x` is float32. The offset may be missing.
Output Normalised(Call& call, const Output& x, int scale, int offset, bool centred) {
  std::vector<Input> inputs = {x, Widened(call.input(scale))};
  if (centred && call.has(offset)) inputs.emplace_back(Widened(call.input(offset)));
  return LayerNorm(inputs, {call.Float("epsilon", kRuntimeEpsilon), centred});
}

template <bool kCentred>
Lowered LowerSkipNormalization(Call& call) {
  constexpr int kScale = 2, kOffset = 3, kBias = kCentred ? 4 : 3;
  const DType dtype = call.input(0).dtype();
  WEIR_RETURN_IF_ERROR(KnownRank(call.input(0), 1).status());
  Output sum = Widened(call.input(0));
  if (call.has(kBias)) sum = sum + Widened(call.input(kBias));
  sum = sum + Widened(call.input(1));
  Outputs outputs = {CastTo(Normalised(call, sum, kScale, kOffset, kCentred), dtype), sum, sum,
                     CastTo(sum, dtype)};
  if (!call.wants(1) && !call.wants(2)) return outputs;
  outputs[1] = Mean(sum, -1, kKeepDims);
  outputs[2] = Rsqrt(Mean(Square(kCentred ? sum - outputs[1] : sum), -1, kKeepDims) +
                     call.Float("epsilon", kRuntimeEpsilon));
  return outputs;
}

Lowered LowerEmbedLayerNormalization(Call& call) {
  enum Position : uint8_t {
    kIds,
    kSegmentIds,
    kWords,
    kPlaces,
    kSegments,
    kScale,
    kOffset,
    kMask,
    kPositions
  };
  call.Ignore("mask_index_type");
  const DType dtype = call.input(kWords).dtype();
  const Output ids = Knowing(call.input(kIds), {kAny, kAny});
  const auto rows = [&](int table, const Output& indices) {
    return Widened(Gather(call.input(table), indices));
  };
  Output sum = rows(kWords, ids) + rows(kPlaces, call.has(kPositions) ? call.input(kPositions)
                                                                      : Iota(call, Dim(ids, 1)));
  if (call.has(kSegmentIds)) sum = sum + rows(kSegments, call.input(kSegmentIds));
  const Output present =
      call.has(kMask) ? Cast(Equal(call.input(kMask), 1), kInt32) : CastTo(ZerosLike(ids), kInt32);
  return Outputs{CastTo(Normalised(call, sum, kScale, kOffset, true), dtype), Sum(present, 1),
                 CastTo(sum, dtype)};
}

template <bool kApproximate>
Lowered LowerBiasGelu(Call& call) {
  const Output x = Widened(call.input(0));
  return CastTo(Gelu(call.has(1) ? x + Widened(call.input(1)) : x, {kApproximate}),
                call.input(0).dtype());
}

Lowered LowerQuickGelu(Call& call) {
  const Output x = Widened(call.input(0));
  return CastTo(x * Sigmoid(x * call.Float("alpha", 1.702F)), call.input(0).dtype());
}

Lowered Activated(const std::string& name, const Output& x, const std::vector<float>& numbers) {
  const size_t needed = name == "Clip" || name == "HardSigmoid" ? 2 : name == "LeakyRelu" ? 1 : 0;
  if (numbers.size() < needed)
    return InvalidArgument(name, " needs ", Counted(needed, "parameter"));
  if (name.empty()) return x;
  if (name == "Relu") return Relu(x);
  if (name == "Tanh") return Tanh(x);
  if (name == "Sigmoid") return Sigmoid(x);
  if (name == "Softplus") return Softplus(x);
  if (name == "LeakyRelu") return LeakyRelu(x, {numbers[0]});
  if (name == "Clip") return Minimum(Maximum(x, numbers[0]), numbers[1]);
  if (name == "HardSigmoid") return Minimum(Maximum(x * numbers[0] + numbers[1], 0), 1);
  return Unimplemented("with the activation '", name, "'");
}

Lowered LowerFusedConv(Call& call) {
  const std::string activation = call.String("activation", "");
  const auto numbers = call.Optional<std::vector<float>>("activation_params", {});
  std::vector<Output> inputs = {call.input(0), call.input(1)};
  if (call.has(2)) inputs.push_back(call.input(2));
  WEIR_ASSIGN_OR_RETURN(const Outputs y, call.Delegate("Conv", 11, inputs));
  return Activated(activation, call.has(3) ? y[0] + call.input(3) : y[0], numbers);
}

Lowered LowerFusedGemm(Call& call) {
  const std::string activation = call.String("activation", "");
  const std::vector<float> numbers = {
      call.Float("activation_alpha", activation == "LeakyRelu" ? 0.01F : 0.2F),
      call.Float("activation_beta", 0.5F)};
  WEIR_ASSIGN_OR_RETURN(const Outputs y, call.Delegate("Gemm", 13, call.inputs()));
  return Activated(activation, y[0], numbers);
}

Lowered LowerFusedMatMul(Call& call) {
  Output factors[2];
  for (const int i : {0, 1}) {
    Output& x = factors[i] = Widened(call.input(i));
    WEIR_ASSIGN_OR_RETURN(const int rank, KnownRank(x, 1));
    const bool batches_later = call.Flag(i == 0 ? "transBatchA" : "transBatchB"),
               transposed = call.Flag(i == 0 ? "transA" : "transB");
    if (batches_later && rank > 2) x = MoveAxis(x, 0, rank - 2);
    if (transposed && rank > 1) x = MoveAxis(x, rank - 2, rank - 1);
  }
  return CastTo(MatrixProduct(factors[0], factors[1]) * call.Float("alpha", 1),
                call.input(0).dtype());
}

constexpr OpRow kRuntimeLayerRows[] = {
    {"com.microsoft.BiasGelu", 2, LowerBiasGelu<false>},
    {"com.microsoft.EmbedLayerNormalization", {1, 9}, LowerEmbedLayerNormalization},
    {"com.microsoft.FastGelu", {1, 2}, LowerBiasGelu<true>},
    {"com.microsoft.FusedConv", {2, 4}, LowerFusedConv},
    {"com.microsoft.FusedGemm", {2, 3}, LowerFusedGemm},
    {"com.microsoft.FusedMatMul", 2, LowerFusedMatMul},
    {"com.microsoft.Gelu", 1, LowerBiasGelu<false>},
    {"com.microsoft.QuickGelu", 1, LowerQuickGelu},
    {"com.microsoft.SkipLayerNormalization", {3, 5}, LowerSkipNormalization<true>},
    {"com.microsoft.SkipSimplifiedLayerNormalization", {3, 4}, LowerSkipNormalization<false>},
};

}  // namespace

std::span<const OpRow> RuntimeLayerRows() { return kRuntimeLayerRows; }

}  // namespace weir::onnx
