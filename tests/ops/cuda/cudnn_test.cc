// The real cuDNN builds plans for Weir's calls, for a GPU that is only described to it.

#include "weir/ops/cuda/nvidia/cudnn.h"

#include <gtest/gtest.h>

#include "absl/strings/match.h"
#include "weir/ops/cuda/gpu_device.h"
#include "weir/ops/geometry/attention.h"
#include "weir/ops/geometry/window_signature.h"
#include "weir/tests/ops/cuda/emulation/driver.h"
#include "weir/tests/ops/cuda/emulation/stand_ins.h"

namespace weir::cuda {
namespace {

constexpr DescribedGpu kH100 = {90, R"({
  "deviceName": "NVIDIA H100 80GB HBM3", "deviceVer": 900, "driverVer": 13000, "cudaDeviceId": 0,
  "pciDeviceId": 0, "isTccDriver": 0, "supportCoopLaunch": 1, "multiProcessorCount": 132,
  "smClockRateKHz": 1980000, "memClockRateKHz": 2619000, "totalGlobalMem": 85017493504,
  "l2CacheSize": 52428800, "warpSize": 32, "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048,
  "maxCtasPerSM": 32, "regsPerBlock": 65536, "maxRegistersPerSM": 65536,
  "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448,
  "reservedSharedMemoryPerBlock": 1024, "maxBlockSize": [1024, 1024, 64],
  "maxGridSize": [2147483647, 65535, 65535]})"};

struct ForH100 final : Vendor {
  std::string cublas_name() const override { return "cublaslt"; }
  std::string cudnn_name() const override { return "cudnn"; }

  Plan PlanFor(const MatmulCall& call, int rank) override { return StandIns().PlanFor(call, rank); }
  Plan PlanFor(const ConvolutionCall& call, int rank) override {
    return CudnnPlan(kH100, call, rank);
  }
  Plan PlanFor(const AttentionCall& call, int rank) override {
    return CudnnPlan(kH100, call, rank);
  }
};

// Whether the candidate of this name can be prepared. An engine that cuDNN compiles on the spot
// gets as far as being loaded onto the device.
testing::AssertionResult Plans(const Problem& problem, std::string_view name,
                               Precision precision = Precision::kFull) {
  static auto* const gpu = new Gpu(NewEmulatedDriver(), /*cache=*/{});
  ForH100 vendor;
  const Candidates candidates = MakeGpuDevice(*gpu, {precision}, &vendor)->CandidatesFor(problem);
  const auto found = std::ranges::find(candidates, name, &Candidate::name);
  if (found == candidates.end()) return testing::AssertionFailure() << name << " is not offered";
  const Status status = found->prepare().status();
  const bool built = status.ok() || absl::StrContains(status.message(), "cuLibraryLoadData");
  return built ? testing::AssertionSuccess() : testing::AssertionFailure() << status;
}

struct Layer {
  int64_t side;
  int64_t inputs;
  int64_t outputs;
  int64_t taps;
  int64_t stride;
  int64_t groups = 1;
};

// Of 32 images, with the padding of kSame.
Problem ProblemOf(std::string_view op, const Layer& layer, DType dtype) {
  Window window = Window::Of(Extent2{layer.stride, layer.stride}, {}, kSame, kNHWC);
  window.signature = SignatureOf(op);
  const int64_t side = layer.side / layer.stride;
  const Operand image = {dtype, {32, layer.side, layer.side, layer.inputs}};
  const Operand filter = {dtype,
                          {layer.taps, layer.taps, layer.inputs / layer.groups, layer.outputs}};
  const Operand result = {dtype, {32, side, side, layer.outputs}}, sizes = {kInt32, {4}};
  const Params params = Params::Of(window);
  Problem problem = op == "Conv2D" ? Problem::Of(op, params, {image, filter}, {result})
                    : op == "Conv2DBackpropInput"
                        ? Problem::Of(op, params, {sizes, filter, result}, {image})
                        : Problem::Of(op, params, {image, sizes, result}, {filter});
  problem.factors = dtype;
  return problem;
}

Problem WithEpilogue(Problem problem, std::string_view activation) {
  const Operand result = problem.output(0);
  problem.operands = {problem.input(0),
                      problem.input(1),
                      {result.dtype, {result.shape[3]}},
                      result,
                      result,
                      result,
                      result,
                      result};
  problem.num_inputs = 4;
  problem.operations[0].outputs = {4};
  problem.operations.insert(
      problem.operations.end(),
      {{"AddV2", {}, {4, 2}, {5}}, {"AddV2", {}, {5, 3}, {6}}, {activation, {}, {6}, {7}}});
  return problem;
}

constexpr Layer kFirst = {224, 3, 64, 7, 2}, kMiddle = {28, 128, 128, 3, 1},
                kStrided = {56, 64, 128, 3, 2};
constexpr Layer kDepthwise = {56, 144, 144, 3, 1, 144};

TEST(Cudnn, PlansConvolutionsAndTheirGradients) {
  for (const DType dtype : {kFloat32, kFloat16, kBFloat16}) {
    for (const std::string_view op : {"Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter"}) {
      for (const Layer& layer : {kFirst, kMiddle, kStrided, kDepthwise}) {
        EXPECT_TRUE(Plans(ProblemOf(op, layer, dtype), "cudnn #0"))
            << op << " of " << layer.inputs << " in " << NameOf(dtype);
      }
    }
  }
}

TEST(Cudnn, PlansEpilogues) {
  EXPECT_TRUE(Plans(WithEpilogue(ProblemOf("Conv2D", kMiddle, kFloat32), "Relu"), "cudnn fused #0",
                    Precision::kTensorFloat32));
  for (const std::string_view activation : {"Relu", "Relu6", "_Swish"}) {
    EXPECT_TRUE(
        Plans(WithEpilogue(ProblemOf("Conv2D", kMiddle, kFloat16), activation), "cudnn fused #0"))
        << activation;
  }
}

TEST(Cudnn, PlansAttentionForwardAndBack) {
  for (const auto& [dtype, length, masked] :
       {std::tuple(kFloat16, 197, false), {kBFloat16, 128, true}}) {
    AttentionParams params = {.scale = 0.125,
                              .factors = {{{{0, 2, 1, 3}}, {{0, 2, 3, 1}}, {{0, 2, 1, 3}}}},
                              .steps = {{ScoreStep::kSoftmax}},
                              .output_axes = {0, 2, 1, 3},
                              .broadcasts = false};
    if (masked) params.steps.insert(params.steps.begin(), {ScoreStep::kSelect, -1e30F});
    const Operand heads = {dtype, {32, length, 12, 64}};
    for (const bool backward : {false, true}) {
      std::vector<Operand> inputs(backward ? 4 : 3, heads);
      if (masked)
        inputs.push_back(
            {kBool, {length, length}, Constant::Of(Tensor::Zeros(kBool, {length, length}))});
      Problem problem = Problem::Of(backward ? "_AttentionGrad" : "_Attention", Params::Of(params),
                                    inputs, std::vector(backward ? 3 : 1, heads));
      problem.factors = dtype;
      EXPECT_TRUE(Plans(problem, "cudnn #0")) << problem.op() << " of " << length;
    }
  }
}

}  // namespace
}  // namespace weir::cuda
