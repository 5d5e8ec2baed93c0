// Devices that have only some ops, or more dtypes than the CPU.

#include <set>

#include "tests/session/late_device.h"
#include "weir/built_in.h"
#include "weir/core/errors.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::IsSubsetOf;
using testing::IsSupersetOf;
using testing::Not;

using Ops = std::set<std::string, std::less<>>;

// Another device, but for what it says that it supports. It notes the ops that it is given.
class Picky final : public Device {
 public:
  Picky(std::shared_ptr<Device> device, Ops has, Ops& given)
      : device_(std::move(device)), has_(std::move(has)), given_(given) {}

  const std::shared_ptr<Memory>& memory() const override { return device_->memory(); }
  Result<std::unique_ptr<Queue>> NewQueue() override { return device_->NewQueue(); }
  bool Supports(const Problem& problem) const override {
    return has_.contains(problem.op()) && device_->Supports(problem);
  }

  Candidates CandidatesFor(const Problem& problem) override {
    for (const Operation& operation : problem.operations) given_.emplace(operation.op);
    return device_->CandidatesFor(problem);
  }

 private:
  const std::shared_ptr<Device> device_;
  const Ops has_;
  Ops& given_;
};

class Legalisation : public testing::Test {
 protected:
  // With strict placement, so nothing can fall back to the CPU.
  Result<std::vector<Tensor>> RunOn(const Ops& has, const Output& x, const Tensor& feed,
                                    const Output& y, bool strict = true) {
    Backend backend = BackendWithLateDevice(std::make_shared<LateDeviceLog>());
    backend.open_gpu = [&, open = backend.open_gpu](
                           const DeviceOptions& options) -> Result<std::shared_ptr<Device>> {
      WEIR_ASSIGN_OR_RETURN(std::shared_ptr<Device> late, open(options));
      return std::make_shared<Picky>(std::move(late), has, given);
    };
    SessionOptions options{.device = kGpu};
    options.strict_placement = strict;
    given.clear();
    WEIR_ASSIGN_OR_RETURN(std::vector<Tensor> results,
                          MakeSession(graph, options, backend).Run({{x, feed}}, {y}));
    return std::vector{results[0].CopyToHost()};
  }

  // With no rule, so that it shares neither a fused op nor its decomposition with the other.
  Tensor AsWritten(const Output& x, const Tensor& feed, const Output& y) const {
    Backend backend = BuiltInBackend();
    backend.specialisations = {};
    backend.fusions = backend.gpu_fusions = {};
    return Must(MakeSession(graph, {.device = kCpu}, backend).Run({{x, feed}}, {y}))[0];
  }

  Output Weights(const Shape& shape) const { return Const(graph, RandomFloats(shape)); }

  Output Normalised(const Output& x) const {
    const Output centred = x - Mean(x, -1, {.keep_dims = true});
    return centred * Rsqrt(Mean(Square(centred), -1, {.keep_dims = true}) + 1e-5) * Weights({8}) +
           Weights({8});
  }

  // From [2, 5, 8] to the same, with two heads and a causal mask, all in plain ops.
  Output TransformerLayer(const Output& x) const {
    const Output h = Normalised(x);
    const auto heads = [&](const std::vector<int64_t>& order) {
      return Transpose(Reshape(BatchMatMul(h, Weights({8, 8})), {2, 5, 2, 4}), order);
    };
    const Output q = heads({0, 2, 1, 3}), k = heads({0, 2, 3, 1}), v = heads({0, 2, 1, 3});
    const Output steps = Const(graph, {0, 1, 2, 3, 4});
    const Output scores =
        Select(LessEqual(steps, ExpandDims(steps, 1)), BatchMatMul(q, k) * 0.5, -1e9);
    const Output mixed = Transpose(BatchMatMul(Softmax(scores), v), {0, 2, 1, 3});
    const Output attended = x + BatchMatMul(Reshape(mixed, {2, 5, 8}), Weights({8, 8}));
    const Output wide = BatchMatMul(Normalised(attended), Weights({8, 16}));
    const Output gelu = wide * 0.5 * (1 + Erf(wide * 0.7071067811865476));
    return attended + BatchMatMul(gelu, Weights({16, 8}));
  }

  const Ops plain = {"AddV2",    "BatchMatMulV2", "Erf",  "Mean",   "Mul", "RealDiv",
                     "SelectV2", "Softmax",       "Sqrt", "Square", "Sub", "Transpose"};
  Graph graph;
  Ops given;
};

TEST_F(Legalisation, ADeviceGetsTheFusedOpsThatItHasAndThePiecesOfTheRest) {
  const Output x = Placeholder(graph, "x", kFloat32, {2, 5, 8}), y = TransformerLayer(x);
  const Tensor feed = RandomFloats({2, 5, 8}), expected = AsWritten(x, feed, y);
  for (const Ops& fused : {Ops(), Ops{"WeirGelu"}, Ops{"WeirLayerNorm", "_Attention"}}) {
    Ops has = plain;
    has.insert(fused.begin(), fused.end());
    // The layer has an Rsqrt, so it runs only if its norms are recognised first.
    EXPECT_TRUE(Close(Must(RunOn(has, x, feed, y))[0], expected));
    EXPECT_THAT(given, IsSubsetOf(has));
    EXPECT_THAT(given, IsSupersetOf(fused));
    EXPECT_EQ(given.contains("Erf"), !fused.contains("WeirGelu"));
    EXPECT_EQ(given.contains("Softmax"), !fused.contains("_Attention"));
  }
}

TEST_F(Legalisation, APieceThatTheDeviceLacksRunsOnTheCpu) {
  const Output x = Placeholder(graph, "x", kFloat32, {3}), y = Gelu(x);
  const Tensor feed = Tensor::Of({-1.F, 0.F, 2.F}, {3});
  const Ops has = {"AddV2", "Mul", "RealDiv"};
  EXPECT_THAT(RunOn(has, x, feed, y), FailsWith("no kernel for Erf"));
  EXPECT_TRUE(Close(Must(RunOn(has, x, feed, y, /*strict=*/false))[0],
                    Tensor::Of({-0.158655F, 0.F, 1.9545F}, {3})));
  EXPECT_EQ(given, has);
}

TEST_F(Legalisation, ARuleIsDroppedIfTheDeviceCannotTakeWhatItMakes) {
  const Output x = Placeholder(graph, "x", kFloat32, {1, 6, 6, 8});
  const Output y =
      Concat({Conv2D(x, Weights({1, 1, 8, 16})), Conv2D(x, Weights({1, 1, 8, 16}))}, 3);
  const Tensor feed = RandomFloats({1, 6, 6, 8}), expected = AsWritten(x, feed, y);
  EXPECT_TRUE(Close(Must(RunOn({"ConcatV2", "Conv2D"}, x, feed, y))[0], expected));
  EXPECT_THAT(given, ElementsAre("ConcatV2", "Conv2D"));
  EXPECT_TRUE(Close(Must(RunOn({"ConcatV2", "Conv2D", "_Place"}, x, feed, y))[0], expected));
  EXPECT_THAT(given, ElementsAre("Conv2D", "_Place"));
}

TEST_F(Legalisation, HalvesAreWidenedOnlyForArithmetic) {
  const Output x = Placeholder(graph, "x", kFloat16, {1, 2});
  const Tensor feed = Tensor::Of({Float16(1.5F), Float16(-3.F)}, {1, 2});
  const Ops has = {"Cast", "Square", "Transpose"};
  EXPECT_THAT(Elements<Float16>(Must(RunOn(has, x, feed, Square(x)))[0]), ElementsAre(2.25F, 9.F));
  EXPECT_THAT(given, Contains("Cast"));
  EXPECT_THAT(Elements<Float16>(Must(RunOn(has, x, feed, Transpose(x, {1, 0})))[0]),
              ElementsAre(1.5F, -3.F));
  EXPECT_THAT(given, Not(Contains("Cast")));
}

TEST_F(Legalisation, TheCpuDecomposesAnOpInADTypeThatItsKernelLacks) {
  const Output x = Placeholder(graph, "x", kFloat64, {});
  const std::vector<Tensor> y = Must(Session(graph).Run(
      {{x, Tensor::Scalar(1.0)}},
      {Gelu(x), Gelu(Const(graph, Tensor::Scalar(1.0)), {.approximate = true})}));
  EXPECT_NEAR(Elements<double>(y[0])[0], 0.8413447460685429, 1e-15);
  EXPECT_NEAR(Elements<double>(y[1])[0], 0.8411919906082768, 1e-15);
}

}  // namespace
}  // namespace weir
