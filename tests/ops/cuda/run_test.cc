// How runs use a GPU: which one, in how many launches and waits, and on whose stream.

#include "dlpack/dlpack.h"
#include "tests/ops/cuda/gpu_session.h"
#include "weir/formats/dlpack.h"
#include "weir/session/runtime/backend.h"
#include "weir/tests/ops/cuda/emulation/driver.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

class GpuRun : public GpuSession {
 protected:
  static constexpr int kWide = 1 << 13;  // Two rows are enough for uploads to take turns.

  // Kernels that no fusion joins, with the second feed needed by the last alone.
  static Output Chain(const Output& a, const Output& b) { return Softmax(Softmax(a) * 8) + b; }

  Tensor Pin(const Tensor& tensor) const {
    Tensor pinned = Must(session.Pinned(tensor.dtype(), tensor.shape()));
    CopyElements(pinned.mutable_data(), tensor);
    return pinned;
  }

  Tensor Expected(const Tensor& a, const Tensor& b) const {
    return Must(Session(graph).Run({{x, a}, {y, b}}, {z}))[0];
  }

  Runner Bound(const Shape& shape) const {
    return Must(Must(session.Compile({{x, y}, {z}})).Bind({shape, shape}));
  }

  static cuda::Driver& DriverOf(int gpu) {
    return static_cast<cuda::Driver&>(*Must(OpenCudaPlugin({.index = gpu}))->memory());
  }

  static SessionOptions On(int gpu, std::optional<VariableStore> store = {}) {
    return {.device = kGpu, .store = std::move(store), .gpu = gpu};
  }

  const Output x = Placeholder(graph, "x", kFloat32, {2, kAny});
  const Output y = Placeholder(graph, "y", kFloat32, {2, kAny});
  const Output z = Chain(x, y);
  const Session session{graph, On(0)};
};

// Only the emulation counts its calls, and puts work off for as long as it may.
class CountedRun : public GpuRun {
 protected:
  void SetUp() override {
    GpuRun::SetUp();
    if (HasFatalFailure()) return;
    gpu = dynamic_cast<cuda::EmulatedGpu*>(&DriverOf(0));
    if (gpu == nullptr) GTEST_SKIP() << "This needs the emulated GPU.";
  }

  cuda::Tally TallyOf(const auto& work) const {
    gpu->TakeTally();
    work();
    return gpu->TakeTally();
  }

  cuda::EmulatedGpu* gpu = nullptr;
};

class TwoGpus : public GpuRun {
 protected:
  void SetUp() override {
    GpuRun::SetUp();
    if (!OpenCudaPlugin({.index = 1}).ok()) GTEST_SKIP() << "This needs two GPUs.";
  }
};

TEST_F(CountedRun, AWarmRunIsOneReplayAndOneWait) {
  const Plan plan = Must(session.Compile({{x, y}, {z, Softmax(x)}}));
  const Tensor inputs[] = {Random({2, 8}), Random({2, 8})};
  Tensor outputs[] = {Random({2, 8}), Random({2, 8})};
  const auto run = [&] { ASSERT_THAT(plan.Run(inputs, outputs), IsOk()); };
  for (int i = 0; i < 3; ++i) run();
  const cuda::Tally tally = TallyOf(run);
  EXPECT_EQ(tally.launches, 0);
  EXPECT_EQ(tally.replays, 1);
  EXPECT_EQ(tally.waits, 1);
  EXPECT_EQ(tally.staged_copies, 4);
  ExpectClose(outputs[0], Expected(inputs[0], inputs[1]), 1e-5F);
}

TEST_F(CountedRun, AWarmTrainingStepIsOneReplay) {
  const Output images = Placeholder(graph, "images", kFloat32, {4, 8});
  const Output labels = Placeholder(graph, "labels", kInt32, {4});
  const Output hidden = Relu(nn::BatchNorm("norm")(nn::Dense("hidden", 8)(images)));
  const Output logits = nn::Dense("out", 4)(hidden);
  const Output loss = nn::SoftmaxCrossEntropy(logits, labels);
  const Output step = nn::Minimize(loss, nn::Adam{.rate = nn::CosineDecay(0.01, 100)});
  const PlanSpec spec{{images, labels}, {loss, logits, Softmax(logits)}, {step}};
  const Plan plan = Must(session.Compile(spec)), on_cpu = Must(Session(graph).Compile(spec));
  const Tensor inputs[] = {Random({4, 8}), Random<int32_t>({4}, 0, 4)};
  std::vector<Tensor> results;  // The last step's are still held during the next.
  const auto train = [&] {
    for (int i = 0; i < 6; ++i) {
      results = Must(plan.Run(inputs));
      ExpectClose(results[0], Must(on_cpu.Run(inputs))[0], 1e-3F);
    }
  };
  train();
  const void* weights = Must(session.store().Get("out/kernel")).data();
  const cuda::Tally tally = TallyOf(train);
  EXPECT_EQ(tally.launches, 0) << Must(plan.Describe({{4, 8}, {4}}));
  EXPECT_EQ(tally.replays, 6);
  EXPECT_EQ(tally.waits, 6);
  EXPECT_EQ(Must(session.store().Get("out/kernel")).data(), weights);
}

TEST_F(CountedRun, ASpoiltRecordingIsLaunchedDirectlyAndTriedAgain) {
  const Plan plan = Must(session.Compile({{x, y}, {z}}));
  const Tensor inputs[] = {Random({2, 8}), Random({2, 8})};
  const auto run = [&](int times) {
    return TallyOf([&] {
      for (int i = 0; i < times; ++i) {
        ExpectClose(Must(plan.Run(inputs))[0], Expected(inputs[0], inputs[1]), 1e-5F);
      }
    });
  };
  gpu->SpoilRecordings(3);
  const cuda::Tally spoilt = run(8);
  EXPECT_EQ(spoilt.recordings, 3);  // In the second, third and fifth runs.
  EXPECT_EQ(spoilt.replays, 0);
  EXPECT_EQ(run(2).replays, 2);
}

TEST_F(CountedRun, EnqueuedRunsNeitherWaitNorStageAndOverlapTheirUploads) {
  Runner runner = Bound({2, kWide});
  const Tensor first[] = {Pin(Random({2, kWide})), Pin(Random({2, kWide}))};
  const Tensor second[] = {first[1], first[0]};
  Tensor outputs[] = {Pin(Random({2, kWide})), Pin(Random({2, kWide}))};
  const auto enqueue_two = [&] {
    ASSERT_THAT(runner.Enqueue(first, {&outputs[0], 1}, nullptr), IsOk());
    ASSERT_THAT(runner.Enqueue(second, {&outputs[1], 1}, nullptr), IsOk());
  };
  const cuda::Tally cold = TallyOf(enqueue_two);
  EXPECT_EQ(cold.delayed_uploads, 0);
  EXPECT_EQ(cold.staged_copies, 0);
  const cuda::Tally warm = TallyOf([&] {
    for (int i = 0; i < 10; ++i) enqueue_two();
  });
  EXPECT_EQ(cold.waits + warm.waits, 0);
  EXPECT_EQ(warm.replays, 20);
  ASSERT_THAT(runner.Wait(), IsOk());
  ExpectClose(outputs[0], Expected(first[0], first[1]), 1e-5F);
  ExpectClose(outputs[1], Expected(second[0], second[1]), 1e-5F);
}

TEST_F(CountedRun, TheCallersCurrentGpuStays) {
  const GpuScope chosen(gpu);
  Must(Session(graph, On(1)).Run({{x, Random({2, 8})}, {y, Random({2, 8})}}, {z}));
  EXPECT_EQ(gpu->CurrentGpu(), 0);
}

TEST_F(GpuRun, AnEnqueuedRunIsInTheOrderOfTheCallersStream) {
  const std::unique_ptr<cuda::Stream> stream = Must(DriverOf(0).NewStream());
  const Output count = Variable(graph, "count", 0.F);
  Output through_host;
  {
    const DeviceScope host(graph, kCpu);
    through_host = Neg(z);
  }
  // The first returns early, and the others have to wait.
  for (const PlanSpec& spec : {PlanSpec{{x, y}, {z}}, PlanSpec{{x, y}, {z}, {AssignAdd(count, 1)}},
                               PlanSpec{{x, y}, {Chain(x, y) + Abs(through_host) - Abs(z)}}}) {
    Runner runner = Must(Must(session.Compile(spec)).Bind({{2, 8}, {2, 8}}));
    Tensor inputs[] = {Must(session.Run({{x, Random({2, 8})}}, {Neg(x)}))[0], Random({2, 8})};
    for (int run = 0; run < 3; ++run) {
      const Tensor sent = Pin(Random({2, 8}));
      Tensor received = Pin(Random({2, 8})), result;
      const size_t bytes = sent.num_bytes();
      ASSERT_THAT(stream->CopyFromHost(inputs[0].mutable_data(), sent.data(), bytes), IsOk());
      ASSERT_THAT(runner.Enqueue(inputs, {&result, 1}, stream->native()), IsOk());
      ASSERT_THAT(stream->CopyToHost(received.mutable_data(), result.data(), bytes), IsOk());
      ASSERT_THAT(stream->Wait(), IsOk());
      ExpectClose(received, Expected(sent, inputs[1]), 1e-5F);
    }
    EXPECT_THAT(runner.Wait(), IsOk());
  }
}

TEST_F(GpuRun, AnEnqueuedRunMayTakeTheOutputOfTheOneBefore) {
  for (const Tensor& blank : {Tensor(), Random({2, 8}), Pin(Random({2, 8}))}) {
    Runner runner = Bound({2, 8});
    Tensor inputs[] = {Random({2, 8}), Random({2, 8})};
    Tensor expected = inputs[0];
    for (int run = 0; run < 20; ++run) {
      Tensor output = !blank.ok()                               ? blank
                      : DriverOf(0).Locate(blank.data()).pinned ? Pin(blank)
                                                                : blank.CopyToHost();
      ASSERT_THAT(runner.Enqueue(inputs, {&output, 1}, nullptr), IsOk());
      inputs[0] = output;  // Nothing but the runner now keeps the last input.
      expected = Expected(expected, inputs[1]);
    }
    ASSERT_THAT(runner.Wait(), IsOk());
    ExpectClose(inputs[0], expected, 1e-4F);
  }
}

TEST_F(GpuRun, AnEnqueuedRunKeepsItsCopyOfAMisalignedFeed) {
  const Tensor numbers = Random({17});
  const Tensor there = Must(CopyTo(Must(OpenCudaPlugin({.index = 0}))->memory(), numbers));
  const Tensor other = Random({2, 8});
  const auto tail = [](const Tensor& all) {
    return Tensor::Borrow(static_cast<const float*>(all.data()) + 1, {2, 8}, all.device());
  };
  Runner first = Bound({2, 8}), second = Bound({2, 8});
  const Tensor inputs[] = {tail(there), other}, others[] = {other, other};
  Tensor output, unrelated;
  ASSERT_THAT(first.Enqueue(inputs, {&output, 1}, nullptr), IsOk());
  ASSERT_THAT(second.Run(others, {&unrelated, 1}), IsOk());
  const Tensor before = unrelated.CopyToHost();
  ASSERT_THAT(first.Wait(), IsOk());
  ExpectClose(output, Expected(tail(numbers), other), 1e-5F);
  ExpectClose(unrelated, before, 0);
}

TEST_F(GpuRun, AnEnqueuedRunReadsVariablesAsTheyWere) {
  const Output w = Variable(graph, "w", {1.F, 2.F});
  const Plan update = Must(session.Compile({{}, {}, {AssignAdd(w, w * w)}}));
  Runner runner = Must(Must(session.Compile({{}, {w * w}})).Bind({}));
  Tensor output;
  ASSERT_THAT(runner.Enqueue({}, {&output, 1}, nullptr), IsOk());
  Must(update.Run({}));
  ASSERT_THAT(runner.Wait(), IsOk());
  EXPECT_THAT(Elements(output), testing::ElementsAre(1, 4));
}

TEST_F(GpuRun, WaitReportsWhatAnEnqueuedRunFoundOnce) {
  const Output ids = Placeholder(graph, "ids", kInt32, {1});
  Runner runner = Must(Must(session.Compile({{x, ids}, {Gather(x, ids)}})).Bind({{2, 8}, {1}}));
  const Tensor bad[] = {Random({2, 8}), Tensor::Of({7}, {1})};
  const Tensor good[] = {bad[0], Tensor::Of({1}, {1})};
  Tensor output;
  ASSERT_THAT(runner.Enqueue(bad, {&output, 1}, nullptr), IsOk());
  EXPECT_THAT(runner.Run(good, {&output, 1}), IsOk());
  EXPECT_THAT(runner.Wait(), FailsWith("is 7, not in [0, 2)"));
  EXPECT_THAT(runner.Wait(), IsOk());
}

TEST_F(GpuRun, ARunnerFinishesItsWorkBeforeItIsDestroyed) {
  const Tensor inputs[] = {Random({2, 8}), Random({2, 8})};
  Tensor output = Pin(Random({2, 8}));
  ASSERT_THAT(Bound({2, 8}).Enqueue(inputs, {&output, 1}, nullptr), IsOk());
  ExpectClose(output, Expected(inputs[0], inputs[1]), 1e-5F);
}

TEST_F(GpuRun, OnTheCpuEnqueueIsRun) {
  const Session on_cpu(graph);
  Runner runner = Must(Must(on_cpu.Compile({{x, y}, {z}})).Bind({{2, 8}, {2, 8}}));
  const Tensor inputs[] = {Random({2, 8}), Random({2, 8})};
  Tensor output = Must(on_cpu.Pinned(kFloat32, {2, 8}));
  ASSERT_THAT(runner.Enqueue(inputs, {&output, 1}, nullptr), IsOk());
  ExpectClose(output, Expected(inputs[0], inputs[1]), 0);
}

TEST_F(GpuRun, AGpuThatIsNotThereIsAnError) {
  for (const int gpu : {-1, 99}) {
    EXPECT_THAT(Session(graph, On(gpu)).Compile({}), FailsWith("GPU " + std::to_string(gpu)));
  }
}

TEST_F(TwoGpus, OneTakesTheResultsOfTheOther) {
  const Tensor a = Random({2, 8}), b = Random({2, 8});
  Tensor there = Must(Session(graph, On(1)).Run({{x, a}, {y, b}}, {z}))[0];
  EXPECT_EQ(DriverOf(0).Locate(there.data()).gpu, 1);
  for (const Session& here : {session, Session(graph, {.gpu = 0})}) {
    ExpectClose(Must(here.Run({{x, there}, {y, b}}, {z}))[0], Expected(Expected(a, b), b), 1e-5F);
  }
  DLManagedTensor* exported = Must(ToDLPack(there));
  EXPECT_EQ(exported->dl_tensor.device.device_id, 1);
  const Tensor foreign = Must(FromDLPack(exported));
  EXPECT_THAT(session.Run({{x, foreign}, {y, b}}, {z}),
              FailsWith("'x': it is on GPU 1, but the session uses GPU 0"));
  const Tensor inputs[] = {a, b};
  EXPECT_THAT(Bound({2, 8}).Run(inputs, {&there, 1}), FailsWith("it is on GPU 1"));
}

TEST_F(TwoGpus, ASharedVariableMovesToTheOneThatUsesIt) {
  const Output w = Variable(graph, "w", {1.F, 2.F});
  const Output update = AssignAdd(w, w * w);
  const VariableStore store;
  for (const int gpu : {0, 1, 0}) {
    Must(Session(graph, On(gpu, store)).Run({}, {}, {update}));
    EXPECT_EQ(DriverOf(0).Locate(Must(store.Get("w")).data()).gpu, gpu);
  }
  EXPECT_THAT(Elements(Must(store.Get("w"))), testing::ElementsAre(42, 1806));
}

}  // namespace
}  // namespace weir
