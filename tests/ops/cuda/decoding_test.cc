#include "tests/ops/cuda/gpu_session.h"
#include "weir/ops/fused/cache.h"
#include "weir/ops/fused/quantized.h"
#include "weir/ops/fused/transformer.h"
#include "weir/tests/generate/decoders.h"

namespace weir {
namespace {

class GpuDecoding : public GpuSession {
 protected:
  Output Bounds(const Shape& shape, int low, int high) {
    return Fed(Random<int64_t>(shape, low, high));
  }
};

TEST_F(GpuDecoding, AttentionReadsACacheWithinItsBounds) {
  std::vector<Output> results;
  for (const auto [queries, positions] : {std::pair(1, 300), {5, 70}}) {
    const DType cache = queries == 1 ? kFloat16 : kFloat32;
    GroupedOperands operands = {
        Floats({2, queries, 4, 24}), Cast(Floats({2, 2, positions, 24}), cache),
        Cast(Floats({2, 2, positions, 70}), cache), Bounds({1, queries}, -9, 9),
        Bounds({2, queries}, positions / 2, positions + 9)};
    results.push_back(GroupedAttention(operands, {.scale = 0.3F}));
    operands.begins = Bounds({2, 1}, 0, 2 * positions);
    operands.bias = Floats({1, 4, queries, positions - 1});
    results.push_back(GroupedAttention(operands, {.softcap = 2, .zeroes_nan = true}));
    operands.sinks = Floats({4});
    results.push_back(GroupedAttention(operands, {}));
  }
  ExpectLikeCpu(results);
}

TEST_F(GpuDecoding, RotatesAndWritesRows) {
  const Output x = Floats({2, 3, 2, 10}), buffer = Floats({2, 3, 7, 10});
  ExpectLikeCpu({Rotary(x, Floats({2, 1, 2, 6}), Floats({2, 1, 2, 6}), false),
                 Rotary(x, Floats({1, 3, 1, 10}), Floats({1, 3, 1, 10}), true),
                 WriteAt(buffer, x, Bounds({2}, 0, 6), 2),
                 WriteAt(buffer * 2, x, Bounds({}, 5, 6), 2) + 1});
  EXPECT_THAT(ErrorOf({WriteAt(buffer, x, Bounds({}, 6, 7), 2)}),
              testing::HasSubstr("from position 6 on would not fit"));
}

TEST_F(GpuDecoding, WeightsStayInFourBits) {
  const Output values =
      Cast(UnpackBits(Const(graph, Random<uint8_t>({70, 3, 48}, 0, 256)), 4), kFloat32);
  const Output weights =
      Reshape((values - Cast(Const(graph, Random<uint8_t>({70, 3, 1}, 0, 16)), kFloat32)) *
                  Random({70, 3, 1}),
              {70, 288});
  for (const int64_t rows : {1, 3, 20}) {
    const Output y =
        Relu(BatchMatMul(Floats({1, rows, 288}), weights, {.transpose_b = true}) + Random({70}));
    ExpectLikeCpu({y}, 1e-4F);
    EXPECT_THAT(ViewFor(Session(graph, kOnlyGpu), feeds, {.fetches = {y}}),
                HasStep({.kernel = "weir:nibbles"}));
  }
}

TEST_F(GpuDecoding, OnePlanOfKernelsGeneratesTheTokensOfTheCpu) {
  const std::vector<int64_t> prompt = {3, 1, 4, 1, 5};
  for (const Spelling spelling : {Spelling::kPlain, Spelling::kFused}) {
    const Graph model = LoadDecoder(spelling);
    SessionOptions options = kOnlyGpu;
    options.tuning = Tuning::kOff;
    Generator cpu = Must(Generator::Create(model)),
              gpu = Must(Generator::Create(model, {.session = options, .capacity = 16}));
    EXPECT_EQ(Must(gpu.Generate(prompt, {.max_tokens = 8})),
              Must(cpu.Generate(prompt, {.max_tokens = 8})));
    const std::string steps = Must(gpu.Describe());
    EXPECT_EQ(Occurrences(steps, "segment "), 1) << steps;
    EXPECT_EQ(Occurrences(steps, "[weir:attend]"), 2);
  }
}

}  // namespace
}  // namespace weir
