#include "tests/session/late_device.h"
#include "weir/built_in.h"
#include "weir/core/errors.h"
#include "weir/core/os/poison.h"
#include "weir/tests/plans.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

using testing::ElementsAre;

class Placement : public testing::Test {
 protected:
  Session Open(const SessionOptions& options = {.device = kGpu}) const {
    return MakeSession(graph, options, BackendWithLateDevice(log));
  }

  Session OpenWithNoGpu(const SessionOptions& options) const {
    Backend backend = BuiltInBackend();
    backend.open_gpu = [](const DeviceOptions&) { return NotFound("the driver is missing"); };
    return MakeSession(graph, options, backend);
  }

  // Checks `y` against the CPU's, and returns the plan's steps.
  PlanView RunAndView(const Session& session, const Output& y) const {
    const Plan plan = Must(session.Compile({{x}, {y}}));
    for (int i = 0; i < 4; ++i) {
      const Tensor feed = RandomFloats({4, 8});
      EXPECT_TRUE(
          Close(Must(plan.Run({feed}))[0], Must(OpenWithNoGpu({}).Run({{x, feed}}, {y}))[0]));
    }
    return ViewOf(plan, {{4, 8}});
  }

  std::shared_ptr<LateDeviceLog> log = std::make_shared<LateDeviceLog>();
  Graph graph;
  Output x = Placeholder(graph, "x", kFloat32, {kAny, 8});
};

TEST_F(Placement, CopiesOnlyWhereAValueCrossesDevices) {
  const Output hidden = Tanh(Square(x) + 1);
  const PlanView plan = RunAndView(Open(), Neg(hidden) * hidden + x);
  EXPECT_THAT(plan, HasStep({.op = "Tanh", .device = kCpu}));
  EXPECT_THAT(plan, HasStep({.op = "Neg", .device = kGpu}));
  // x and `hidden` go up once, though each is read twice.
  EXPECT_THAT(plan, HasSteps(2, {.kind = StepView::Kind::kUpload}));
  EXPECT_THAT(plan, HasSteps(1, {.kind = StepView::Kind::kDownload}));
}

TEST_F(Placement, TheTextOfAPlanShowsItsCopiesAndItsMemory) {
  if (kPoisons) GTEST_SKIP() << "Under ASan an arena has gaps between its slots.";
  const Plan plan = Must(Open().Compile({{x}, {Tanh(Neg(x))}}));
  EXPECT_EQ(Must(plan.Describe({{4, 8}})), R"(segment 0: 5 steps, cpu arena 128 B, gpu arena 256 B
    0  gpu  upload -> float32[4,8] (128 B, arena+0)
    1  gpu  Neg 'Neg' [weir:unary] -> float32[4,8] (128 B, arena+128)
    2  gpu  download -> float32[4,8] (128 B, arena+0)
    3  gpu  wait
    4  cpu  Tanh 'Tanh' [weir:unary] -> float32[4,8] (128 B, fetch 0)
)");
}

TEST_F(Placement, HonoursDeviceScopes) {
  Output y = Square(x);
  {
    const DeviceScope scope(graph, kGpu);
    y = Neg(y);
  }
  const PlanView plan = RunAndView(Open({}), Exp(y));
  EXPECT_THAT(plan, HasStep({.op = "Neg", .device = kGpu}));
  EXPECT_THAT(plan, HasSteps(2, {.device = kCpu}));
}

TEST_F(Placement, TheHostLeavesAValueAloneWhileItIsUploaded) {
  const Output source = Tanh(x);
  Output on_device;
  {
    const DeviceScope scope(graph, kGpu);
    on_device = Neg(source);
  }
  // These could take the place of `source`, and run before the device has read it.
  RunAndView(Open({}), AddN({on_device, Exp(Square(source)), Sigmoid(x)}));
}

TEST_F(Placement, StrictModeRefusesToFallBack) {
  const Session session = Open({.device = kGpu, .strict_placement = true});
  EXPECT_THAT(session.Compile({{x}, {Tanh(x)}}),
              FailsWith("the GPU has no kernel for Tanh of float32"));
  EXPECT_THAT(session.Compile({{x}, {Neg(x)}}), IsOk());
}

TEST_F(Placement, AMissingGpuIsAnErrorOnlyIfItIsDemanded) {
  const DeviceScope scope(graph, kGpu);
  const PlanSpec spec{{x}, {Neg(x)}};
  EXPECT_THAT(OpenWithNoGpu({}).Compile(spec), IsOk());
  EXPECT_THAT(OpenWithNoGpu({.device = kAutoDevice}).Compile(spec), IsOk());
  EXPECT_THAT(OpenWithNoGpu({.device = kGpu}).Compile(spec),
              FailsWith("no GPU: the driver is missing"));
  EXPECT_THAT(OpenWithNoGpu({.strict_placement = true}).Compile(spec),
              FailsWith("driver is missing"));
}

TEST_F(Placement, AFetchStaysOnTheDeviceAndFeedsBackWithNoTransfer) {
  const Plan plan = Must(Open({.device = kAutoDevice}).Compile({{x}, {x + 1}}));
  Tensor state = Must(plan.Run({Tensor::Zeros(kFloat32, {1, 8})}))[0];
  EXPECT_EQ(state.device(), kGpu);
  const Counters before = ReadCounters();
  for (int i = 1; i < 100; ++i) state = Must(plan.Run({state}))[0];
  EXPECT_EQ((ReadCounters() - before).bytes_transferred, 0);
  EXPECT_THAT(Elements(state), testing::Each(100));
  EXPECT_EQ((ReadCounters() - before).bytes_transferred, 32);
}

TEST_F(Placement, ACallersOutputMayBeOnEitherDevice) {
  const Plan plan = Must(Open().Compile({{x}, {x + 1}}));
  const Tensor zeros[] = {Tensor::Zeros(kFloat32, {1, 8})};
  Tensor on_host[] = {Tensor::Zeros(kFloat32, {1, 8})};
  ASSERT_THAT(plan.Run(zeros, on_host), IsOk());
  EXPECT_THAT(Elements(on_host[0]), testing::Each(1));

  Tensor owner = Must(plan.Run(zeros))[0];
  Tensor on_device[] = {Tensor::Borrow(kFloat32, owner.mutable_data(), {1, 8}, kGpu)};
  ASSERT_THAT(plan.Run(on_host, on_device), IsOk());
  EXPECT_THAT(Elements(owner), testing::Each(2));
}

TEST_F(Placement, AWarmPlanIsReplayedAndSendsOnlyItsFeeds) {
  const Plan plan = Must(Open().Compile({{x}, {Exp(Square(x * RandomFloats({8})))}}));
  const Tensor feed = RandomFloats({4, 8});
  for (int i = 0; i < 2; ++i) Must(plan.Run({feed}));
  const LateDeviceLog warm = *log;
  const Counters before = ReadCounters();
  Must(plan.Run({feed}));
  EXPECT_EQ(log->kernels_queued, warm.kernels_queued);
  EXPECT_EQ(log->replays, warm.replays + 1);
  EXPECT_EQ((ReadCounters() - before).bytes_transferred, feed.num_bytes());
}

TEST_F(Placement, ShapeArithmeticStaysOnTheHost) {
  const Output sizes = Placeholder(graph, "sizes", kInt32, {2});
  const Plan plan = Must(Open().Compile({{x, sizes}, {Neg(Reshape(Square(x), sizes * 2))}}));
  EXPECT_THAT(ViewOf(plan, {{4, 8}, {2}}), HasStep({.op = "Mul", .device = kCpu}));
  EXPECT_EQ(Must(plan.Run({RandomFloats({4, 8}), Tensor::Of({1, 8}, {2})}))[0].shape(),
            (Shape{2, 16}));
}

TEST_F(Placement, ShapesMayDependOnValuesOnTheDevice) {
  const Output ids = Placeholder(graph, "ids", kInt32);
  const std::vector<Output> parts = DynamicPartition(Neg(x), ids + 1, 2);
  const Plan plan = Must(Open().Compile({{x, ids}, {Sum(parts[1], {0, 1})}}));
  const Tensor ones = Tensor::Of(std::vector<float>(24, 1), {3, 8});
  EXPECT_THAT(plan.Run({ones, Tensor::Of({0, 5, 0}, {3})}), FailsWith("DynamicPartition"));
  EXPECT_THAT(Elements(Must(plan.Run({ones, Tensor::Of({0, -1, 0}, {3})}))[0]), ElementsAre(-16));
}

TEST_F(Placement, DeviceMemoryIsFreedWithItsLastUser) {
  Tensor fetched =
      Must(Open().Run({{x, RandomFloats({4, 8})}}, {Square(x + RandomFloats({8}))}))[0];
  EXPECT_EQ(log->live_allocations, 1);
  fetched = Tensor();
  EXPECT_EQ(log->live_allocations, 0);
}

TEST_F(Placement, ColocatedNodesFallBackTogether) {
  graph = Must(LoadFromBytes(R"(
    node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
    node { name: "leader" op: "Softmax" input: "x" }
    node { name: "free" op: "LogSoftmax" input: "leader" }
    node { name: "follower" op: "Tanh" input: "free"
           attr { key: "_class" value { list { s: "loc:@leader" } } } })",
                             GraphFormat::kText));
  x = graph.Find("x");
  EXPECT_THAT(RunAndView(Open(), graph.Find("free")), HasStep({.op = "Softmax", .device = kGpu}));
  const PlanView steps = RunAndView(Open(), graph.Find("follower"));
  EXPECT_THAT(steps, HasStep({.op = "Softmax", .device = kCpu}));
  EXPECT_THAT(steps, HasStep({.op = "LogSoftmax", .device = kGpu}));
}

TEST_F(Placement, AVariableMovesToTheDeviceThatReadsItAndStays) {
  const Output w = Variable(graph, "w", {1.0, 2.0});
  const Output twice = w + w;
  const Session session = Open();
  Must(session.Run({}, {twice}));
  EXPECT_EQ(Must(session.store().Get("w")).device(), kGpu);
  const Counters start = ReadCounters();
  Must(session.Run({}, {}, {AssignAdd(w, twice)}));
  const Tensor result = Must(session.Run({}, {twice}))[0];
  EXPECT_EQ((ReadCounters() - start).bytes_transferred, 0);
  EXPECT_THAT(Elements(result), ElementsAre(6, 12));
}

}  // namespace
}  // namespace weir
