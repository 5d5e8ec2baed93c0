#include "weir/tests/testing.h"

namespace weir::nn {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::Pointwise;

enum class Reading : uint8_t { kWhole, kRows, kSparseRows };

// Four steps down the sum of w⁴ / 4, from {1, -2, 0.25}. The loss may read those as rows of a
// table, in halves. Under sparse updates a fourth row, which it never reads, must stay as it is.
std::vector<double> Descend(const Optimizer& optimizer, const StepOptions& options,
                            Reading reading) {
  const Graph graph;
  const Tensor start = Tensor::Of({1., -2., .25, 7.}, {4, 1});
  Embedding table("w", 4, 1,
                  {.dtype = kFloat64,
                   .initializer = [&](auto&&...) { return Const(graph, start); },
                   .sparse_updates = reading == Reading::kSparseRows});
  const Output read =
      reading == Reading::kWhole
          ? Slice(Variable(graph, "w/table", start), {0, 0}, {3, 1})
          : (table(Const(graph, {0, 1, 2})) + Reverse(table(Const(graph, {2, 1, 0})), {0})) / 2;
  const Output step = Minimize(Sum(Square(Square(read)), {0, 1}) / 4, optimizer, options);
  const Session session(graph);
  for (int i = 0; i < 4; ++i) Must(session.Run({}, {}, {step}));
  std::vector<double> result = Elements<double>(Must(session.store().Get("w/table")));
  EXPECT_TRUE(reading != Reading::kSparseRows || result.back() == 7);
  result.pop_back();
  return result;
}

// The expected numbers are PyTorch 2.13's.
TEST(Optimizers, TakePyTorchsStepsOnWholeWeightsAndOnRows) {
  const struct {
    Optimizer optimizer;
    StepOptions options;
    std::vector<double> expected;
  } cases[] = {
      {Sgd{.rate = 0.1}, {}, {0.724773, -0.841247, 0.243921}},
      {Sgd{.rate = 0.1, .momentum = 0.9, .weight_decay = 0.1}, {}, {0.306379, 1.28254, 0.214773}},
      {Sgd{.rate = 0.1, .momentum = 0.9, .nesterov = true}, {}, {0.321494, 1.22216, 0.231978}},
      {Adam{.rate = 0.1, .epsilon = 0.1, .weight_decay = 0.1}, {}, {0.651319, -1.61116, 0.147157}},
      {AdamW{.rate = 0.1, .weight_decay = 0.5}, {}, {0.474898, -1.27471, -0.0609021}},
      {Sgd{.rate = 0.1}, {.clip_norm = 2}, {0.852777, -1.2147, 0.247292}},
      {Sgd{.rate = 0.1}, {.clip_norm = INFINITY}, {0.724773, -0.841247, 0.243921}},
      {Sgd{.rate = 0.1}, {.clip_value = 0.8}, {0.734512, -1.68, 0.243921}},
  };
  for (const auto& [optimizer, options, expected] : cases) {
    for (const Reading reading : {Reading::kWhole, Reading::kRows, Reading::kSparseRows}) {
      EXPECT_THAT(Descend(optimizer, options, reading), Pointwise(DoubleNear(1e-5), expected))
          << static_cast<int>(reading);
    }
  }
}

// The first step reads row 0, with a slope of 1, and the second does not.
TEST(Optimizers, RowsThatAStepDoesNotReadStillMoveUnlessUpdatesAreSparse) {
  for (const bool sparse : {false, true}) {
    const Graph graph;
    const Output id = Placeholder(graph, "id", kInt32, {});
    Embedding table("words", 2, 1, {.initializer = Filled(0), .sparse_updates = sparse});
    const Output step = Minimize(Sum(table(id), 0), Sgd{.rate = 1, .momentum = 0.5});
    const Session session(graph);
    for (const int row : {0, 1}) Must(session.Run({{id, Tensor::Scalar(row)}}, {}, {step}));
    EXPECT_THAT(Elements(Must(session.store().Get("words/table"))),
                ElementsAre(sparse ? -1 : -1.5, -1));
  }
}

// Each step takes 2^-14 off weights that start at 1, which is too little for either dtype.
class HalfWeights : public testing::TestWithParam<DType> {
 protected:
  Output Step(const std::string& name, bool gathers = false) const {
    const Output read = gathers ? Gather(weight_, {0, 1}) : weight_;
    return Minimize(Sum(read, 0), Sgd{.rate = 0x1p-14}, {.name = name});
  }

  std::vector<float> After(int steps, const std::vector<Output>& targets) const {
    for (int i = 0; i < steps; ++i) Must(session_.Run({}, {}, targets));
    return Elements(Must(session_.Run({}, {Cast(weight_, kFloat32)}))[0]);
  }

  Tensor Halves(float a, float b) const {
    return Must(session_.Run({}, {Cast(Const(graph_, {a, b}), GetParam())}))[0];
  }

  Graph graph_;
  Session session_{graph_};
  Output weight_ = Variable(graph_, "w", Cast(Const(graph_, {1.F, 1.F}), GetParam()));
};

TEST_P(HalfWeights, KeepSmallUpdates) {
  EXPECT_THAT(After(256, {Step("whole")}), ElementsAre(1 - 0x1p-6, 1 - 0x1p-6));
  EXPECT_THAT(After(256, {Step("rows", true)}), ElementsAre(1 - 0x1p-5, 1 - 0x1p-5));
}

TEST_P(HalfWeights, KeepThoseOfTwoStepsInOneRun) {
  EXPECT_THAT(After(128, {Step("a"), Step("b")}), ElementsAre(1 - 0x1p-6, 1 - 0x1p-6));
}

TEST_P(HalfWeights, GoOnFromAValueThatIsSet) {
  const Output step = Step("optimizer");
  After(100, {step});
  ASSERT_THAT(session_.SetVariable(weight_, Halves(0.5, 0)), IsOk());
  EXPECT_THAT(After(256, {step}), ElementsAre(0.5 - 0x1p-6, -0x1p-6));
}

TEST_P(HalfWeights, ResumeFromACheckpointWithOrWithoutMasters) {
  const Output step = Step("optimizer");
  const std::string path = testing::TempDir() + "halves.safetensors";
  After(1, {step});
  ASSERT_THAT(SaveCheckpoint(session_, path), IsOk());
  After(300, {step});
  ASSERT_THAT(RestoreCheckpoint(session_, path), IsOk());
  EXPECT_EQ(Elements(Must(session_.store().Get("master_weights/w")))[0], 1 - 0x1p-14);

  const TensorFile bare = {{{"w", Halves(1, 0)}, {"optimizer/step", Tensor::Scalar<int64_t>(9)}}};
  ASSERT_THAT(SaveSafetensors(bare, path), IsOk());
  ASSERT_THAT(RestoreCheckpoint(session_, path), IsOk());
  After(1, {step});
  EXPECT_THAT(Elements(Must(session_.store().Get("master_weights/w"))),
              ElementsAre(1 - 0x1p-14, -0x1p-14));
}

INSTANTIATE_TEST_SUITE_P(, HalfWeights, testing::Values(kFloat16, kBFloat16));

// In 16 bits, epsilon is 0 or 0.999 is 1. Under a steady gradient each step of Adam is the rate.
TEST(Optimizers, KeepTheStateOfHalvesInFloat32) {
  for (const DType dtype : {kFloat16, kBFloat16}) {
    for (const bool gathers : {false, true}) {
      const Graph graph;
      const Output w = Variable(graph, "w", Cast(Const(graph, {1.F, 1.F, 1.F}), dtype));
      const Output slopes = Cast(Const(graph, {1.F, -1e-3F, 0.F}), dtype);
      const Output loss = Sum((gathers ? Gather(w, {0, 1, 2}) : w) * slopes, 0);
      const Output step = Minimize(loss, Adam{.rate = 0.125});
      const Session session(graph);
      for (int i = 0; i < 4; ++i) Must(session.Run({}, {}, {step}));
      EXPECT_THAT(Elements(Must(session.Run({}, {Cast(w, kFloat32)}))[0]),
                  ElementsAre(0.5, 1.5, 1));
      EXPECT_EQ(Must(session.store().Get("optimizer/w/v")).dtype(), kFloat32);
    }
  }
}

// As in a GAN, one step descends a * a / 2 and the next a * b, whose slope along b is a.
TEST(Optimizers, AStepAfterAnotherDifferentiatesItsLossAsThatWasComputed) {
  for (const bool loss_waits : {false, true}) {
    for (const bool step_waits : {false, true}) {
      const Graph graph;
      const Output a = Variable(graph, "a", 8.0), b = Variable(graph, "b", 0.0);
      const Output first = Minimize(a * a / 2, Sgd{0.5}, {.name = "first"});
      const auto after_first = [&](bool waits, const auto& build) {
        const ControlScope scope(graph, std::vector(waits ? 1 : 0, first));
        return build();
      };
      const Output loss = after_first(loss_waits, [&] { return a * b; });
      const Output second =
          after_first(step_waits, [&] { return Minimize(loss, {b}, Sgd{1, 0.5}); });
      const Session session(graph);
      Must(session.Run({}, {}, {first, second}));
      EXPECT_THAT(Elements(Must(session.Run({}, {Stack({a, b})}))[0]),
                  ElementsAre(4, loss_waits ? -4 : -8))
          << loss_waits << step_waits;
    }
  }
}

TEST(Optimizers, LongWeightsGetTheStepsOfShortOnesOnAnyThreads) {
  for (const Optimizer& optimizer : std::vector<Optimizer>{Sgd(), Sgd{.momentum = 0.9}, AdamW()}) {
    const Graph graph;
    const Tensor start = RandomFloats({7});
    const Output few = Variable(graph, "few", start);
    const Output many = Variable(graph, "many", Tile(Const(graph, start), {9001}));
    const Output step = Minimize(L2Loss(few) + L2Loss(many), optimizer);
    const Session session(graph, {.threads = 3});
    for (int i = 0; i < 3; ++i) Must(session.Run({}, {}, {step}));
    const std::vector<Tensor> fetched = Must(session.Run({}, {many, Tile(few, {9001})}));
    EXPECT_EQ(Elements(fetched[0]), Elements(fetched[1]));
    EXPECT_NE(Elements(Must(session.store().Get("few"))), Elements(start));
  }
}

TEST(Optimizers, ASparseStepMakesNothingAsLargeAsItsTable) {
  const Graph graph;
  const Output vectors =
      Embedding("words", 100'000, 4, {.sparse_updates = true})(Const(graph, {5, 70'000, 5}));
  const Output step = Minimize(L2Loss(vectors), AdamW(), {.clip_norm = 1});
  const Session session(graph);
  Must(session.Run({}, {}, {step}));
  const void* table = Must(session.store().Get("words/table")).data();
  const Counters start = ReadCounters();
  const Plan fresh = Must(Session(graph, {.store = session.store()}).Compile({.targets = {step}}));
  Must(fresh.Run({}));
  EXPECT_LT((ReadCounters() - start).bytes_allocated, 100'000);
  EXPECT_EQ(Must(session.store().Get("words/table")).data(), table);
}

TEST(Optimizers, TrainOnlyWhatTheLossNeedsOrWhatIsListed) {
  const Graph graph;
  const Output a = Variable(graph, "a", 1.0), b = Variable(graph, "b", 1.0);
  const Output stopped = Variable(graph, "stopped", 1.0);
  const Output fixed = Variable(graph, "fixed", 1.0, {.trainable = false});
  const Output rate = Placeholder(graph, "rate", kFloat32, {});
  const Output loss = a * b * StopGradient(stopped) * fixed;
  const Session session(graph);
  const auto after = [&](const Output& step) {
    Must(session.Run({{rate, Tensor::Scalar(0.5F)}}, {}, {step}));
    return Elements(Must(session.Run({}, {Stack({a, b, stopped, fixed})}))[0]);
  };
  EXPECT_THAT(after(Minimize(loss, Sgd{rate, 0, 0.5})), ElementsAre(0.25, 0.25, 1, 1));
  EXPECT_THAT(after(Minimize(loss, {b}, Sgd{rate}, {.name = "b_only"})),
              ElementsAre(0.25, 0.125, 1, 1));

  EXPECT_THAT(Minimize(loss, Sgd()), FailsWith("'optimizer/step'"));
  EXPECT_THAT(Minimize(loss, {stopped}, Sgd()), FailsWith("no gradient reaches 'stopped'"));
  EXPECT_THAT(Minimize(loss, {a, a}, Sgd()), FailsWith("'a' comes twice"));
  EXPECT_THAT(Minimize(loss, {loss}, Sgd()), FailsWith("is not a variable"));
  EXPECT_THAT(Minimize(rate, Sgd()), FailsWith("no variable to train"));
  EXPECT_THAT(Minimize(loss, Adam{.beta1 = 1}), FailsWith("must be in [0, 1)"));
  EXPECT_THAT(Minimize(loss, Sgd{Schedule(Schedule::Function())}, {.name = "null"}),
              FailsWith("function is null"));
  const Output pair = Variable(graph, "pair", {1.F, 2.F});
  EXPECT_THAT(ApplyGradients({a}, {pair}, Sgd{.weight_decay = 0.1}, {.name = "broadcast"}),
              FailsWith("'pair' is float32[2] but the gradient for it is float32[]"));
}

TEST(Schedules, GiveTheirRates) {
  const auto rates = [](const Schedule& schedule) {
    const Graph graph;
    std::vector<Output> all(5);
    for (int step = 0; step < 5; ++step)
      all[step] = schedule(Const(graph, Tensor::Scalar<double>(step)));
    return Elements<double>(Must(Session(graph).Run({}, {Stack(all)}))[0]);
  };
  const auto near = [](const std::vector<double>& expected) {
    return Pointwise(DoubleNear(1e-9), expected);
  };
  EXPECT_THAT(rates(ExponentialDecay(16, 0.25, 2)), near({16, 8, 4, 2, 1}));
  EXPECT_THAT(rates(StepDecay(8, 0.5, {1, 3})), near({8, 4, 4, 2, 2}));
  EXPECT_THAT(rates(CosineDecay(5, 3, 1)), near({5, 4, 2, 1, 1}));
  EXPECT_THAT(rates(Warmup(2, CosineDecay(4, 2))), near({2, 4, 4, 2, 0}));
}

TEST(Training, MemoryIsFlat) {
  const Graph graph;
  const Output ids = Placeholder(graph, "ids", kInt32, {8});
  const Output vectors = Embedding("words", 10, 4, {.sparse_updates = true})(ids);
  const Output hidden = Dropout("dropout", 0.1)(BatchNorm("norm")(vectors));
  const Output loss = SoftmaxCrossEntropy(Dense("dense", 10)(hidden), ids);
  const Output step = Minimize(loss, Adam());
  const Session session(graph, {.threads = 1});
  const auto heap_after = [&](int steps) {
    std::vector<int32_t> batch(8);
    for (int i = 0; i < steps; ++i) {
      // Any number of different ids, each of which needs a binding of its own.
      for (int k = 0; k < 8; ++k) batch[k] = static_cast<int32_t>((k % (1 + i % 8) + i) % 10);
      Must(session.Run({{ids, Tensor::Borrow(batch.data(), {8})}}, {loss}, {step}));
    }
    return HeapInUse();
  };
  const int warm = heap_after(200);
  EXPECT_LT(heap_after(10'000) - warm, 10'000);
}

}  // namespace
}  // namespace weir::nn
