#include <thread>

#include "weir/graph/builder.h"
#include "weir/session/lru_cache.h"
#include "weir/tests/plans.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

using testing::Each;
using testing::ElementsAre;

Tensor Floats(std::initializer_list<float> values) {
  return Tensor::Of(values, {std::ssize(values)});
}

class Running : public testing::Test {
 protected:
  Graph graph;
  Output x = Placeholder(graph, "x", kFloat32, {kAny});
  Session session{graph};
};

TEST_F(Running, AnyTensorCanBeFedAndWhatLeadsToItIsNotRun) {
  const Output weight = Const(graph, 2.0);
  const Output hidden = Square(x);
  const Output y = hidden * weight;
  EXPECT_THAT(Elements(Must(session.Run({{x, Floats({3})}}, {y}))[0]), ElementsAre(18));
  EXPECT_THAT(Elements(Must(session.Run({{hidden, Floats({3})}}, {y}))[0]), ElementsAre(6));
  const auto fetched =
      Must(session.Run({{"x:0", Floats({3})}, {weight, Tensor::Scalar(5.0F)}}, {y}));
  EXPECT_THAT(Elements(fetched[0]), ElementsAre(45));
}

TEST_F(Running, ADefaultServesUntilItIsFed) {
  const Output scale = PlaceholderWithDefault(graph, "scale", 2.0, {});
  const Output y = x * scale;
  EXPECT_THAT(Elements(Must(session.Run({{x, Floats({3})}}, {y}))[0]), ElementsAre(6));
  const auto fetched = Must(session.Run({{x, Floats({3})}, {"scale", Tensor::Scalar(4.0F)}}, {y}));
  EXPECT_THAT(Elements(fetched[0]), ElementsAre(12));
}

TEST_F(Running, TargetsAndControlDependenciesAreRun) {
  const Output check = DynamicPartition(x, {7}, 2)[0];
  const std::vector<Feed> feeds = {{x, Floats({1})}};
  EXPECT_THAT(session.Run(feeds, {Neg(x)}), IsOk());
  EXPECT_THAT(session.Run(feeds, {}, {check}), FailsWith("DynamicPartition"));
  EXPECT_THAT(session.Run(feeds, {}, {Group(graph, {check}, "all")}),
              FailsWith("DynamicPartition"));
  EXPECT_THAT(session.Run(feeds, {"all"}), FailsWith("has 0 outputs"));
  const ControlScope scope(graph, {check});
  EXPECT_THAT(session.Run(feeds, {Neg(x)}), FailsWith("DynamicPartition"));
}

TEST_F(Running, BadInputIsNamedAndTheSessionGoesOn) {
  const Output y = Identity(x + Floats({1, 2}), "result");
  const Tensor good = Floats({1, 1});
  EXPECT_THAT(session.Run({}, {y}), FailsWith("Placeholder 'x' (run_test.cc:"));
  EXPECT_THAT(session.Run({}, {y}), FailsWith("must be fed with float32[?]"));
  EXPECT_THAT(session.Run({{"z", good}}, {y}), FailsWith("No tensor 'z'"));
  EXPECT_THAT(session.Run({{x, good}}, {"reslt"}), FailsWith("Did you mean 'result'?"));
  EXPECT_THAT(session.Run({{x, good}, {"x", good}}, {y}), FailsWith("'x' is fed twice"));
  EXPECT_THAT(session.Run({{x, Tensor::Of({1, 1}, {2})}}, {y}),
              FailsWith("float32[?], not int32[2]"));
  EXPECT_THAT(session.Run({{x, good.Reshaped({1, 2})}}, {y}), FailsWith("not float32[1,2]"));
  EXPECT_THAT(session.Run({{x, Floats({1, 2, 3})}}, {y}), FailsWith("AddV2 'AddV2' (run_test.cc:"));
  EXPECT_THAT(session.Run({{x, Tensor()}}, {y}), FailsWith("the feed 'x': the tensor was never"));
  EXPECT_THAT(Must(session.Compile({{x}, {y}})).Run({}),
              FailsWith("takes 1 input but was given 0"));
  EXPECT_THAT(Session(graph, {.threads = -2}).Run({{x, good}}, {y}), FailsWith("threads, not -2"));
  EXPECT_THAT(Elements(Must(session.Run({{x, good}}, {y}))[0]), ElementsAre(2, 3));
}

TEST_F(Running, APlanOutlivesItsSessionAndItsGraph) {
  const Plan plan = Must(session.Compile({{x}, {x + Floats({1, 2})}}));
  x = Output();
  graph = Graph();
  session = Session(graph);
  EXPECT_THAT(Elements(Must(plan.Run({Floats({10})}))[0]), ElementsAre(11, 12));
  EXPECT_THAT(plan.Run({Floats({1, 2, 3})}), FailsWith("AddV2"));
}

TEST_F(Running, ShapeArithmeticIsDoneAtBind) {
  const Output length = StridedSlice(ShapeOf(x), {0}, {1}, {1}, {.shrink_axis_mask = 1});
  const Plan plan = Must(session.Compile({{x}, {Reshape(Neg(x), Stack({1, length})), length * 2}}));
  EXPECT_THAT(OpsIn(ViewOf(plan, {{5}})), ElementsAre("Neg"));
  EXPECT_EQ(ViewOf(plan, {{5}}).segments, 1);
  for (const int size : {5, 0, 3, 5}) {
    const auto fetched = Must(plan.Run({RandomFloats({size})}));
    EXPECT_EQ(fetched[0].shape(), (Shape{1, size}));
    EXPECT_THAT(Elements<int32_t>(fetched[1]), ElementsAre(2 * size));
  }
}

TEST_F(Running, ArithmeticOnShapesThatOnlyLooksAlikeIsKeptApart) {
  const Output twice = Concat({x, x}, 0);
  const auto slice = [](const Output& of, int64_t begin_mask) {
    return StridedSlice(Concat({ShapeOf(of), ShapeOf(of) + 1}, 0), {1}, {2}, {1}, {begin_mask});
  };
  const auto fetched =
      Must(session.Run({{x, Floats({1, 2, 3})}}, {slice(x, 0), slice(Neg(x), 0), slice(Neg(x), 1),
                                                  slice(twice, 0), ShapeOf(Neg(x), kInt64)}));
  EXPECT_THAT(Elements<int32_t>(fetched[0]), ElementsAre(4));
  EXPECT_THAT(Elements<int32_t>(fetched[1]), ElementsAre(4));
  EXPECT_THAT(Elements<int32_t>(fetched[2]), ElementsAre(3, 4));
  EXPECT_THAT(Elements<int32_t>(fetched[3]), ElementsAre(7));
  EXPECT_THAT(Elements<int64_t>(fetched[4]), ElementsAre(3));
}

TEST_F(Running, ALargeConstantThatBindReadsIsNotMadeAgainForEachShape) {
  const Output table = Range(Const(graph, 0.0F), 100'000, 1);
  const Plan plan = Must(session.Compile({{x}, {x + Slice(table, {0}, ShapeOf(x))}}));
  Must(plan.Run({Floats({1})}));
  const Counters before = ReadCounters();
  EXPECT_THAT(Elements(Must(plan.Run({Floats({1, 1, 1})}))[0]), ElementsAre(1, 2, 3));
  EXPECT_LT((ReadCounters() - before).bytes_allocated, 100'000);
}

TEST_F(Running, ShapesMayDependOnValuesSeveralTimesOver) {
  const Output ids = Placeholder(graph, "ids", kInt32, {kAny});
  const Output kept = DynamicPartition(x, ids, 2)[1];
  const Output total = Cast(Sum(kept, {0}, {.keep_dims = true}), kInt32);
  const Plan plan =
      Must(session.Compile({{x, ids}, {Slice(x, {0}, total), ShapeOf(kept) + ShapeOf(x)}}));
  const Tensor values = Floats({1, 2, 3, 4});
  auto fetched = Must(plan.Run({values, Tensor::Of({1, 1, 0, 0}, {4})}));
  EXPECT_THAT(Elements(fetched[0]), ElementsAre(1, 2, 3));
  EXPECT_THAT(Elements<int32_t>(fetched[1]), ElementsAre(6));
  fetched = Must(plan.Run({values, Tensor::Of({0, 0, 0, 0}, {4})}));
  EXPECT_THAT(Elements(fetched[0]), ElementsAre());
  EXPECT_THAT(Elements<int32_t>(fetched[1]), ElementsAre(4));
}

TEST_F(Running, StringsPassThroughSeveralSteps) {
  const Output words = Placeholder(graph, "words", kString);
  const std::string long_word(100, 'w');
  const auto fetched = Must(session.Run({{words, Tensor::Of<std::string>({"a", long_word}, {2})}},
                                        {Slice(Concat({words, words}, 0), {1}, {2})}));
  EXPECT_THAT(Elements<std::string>(fetched[0]), ElementsAre(long_word, "a"));
}

TEST_F(Running, TheArenaIsReusedAlongALongChain) {
  Output y = x;
  for (int i = 0; i < 5000; ++i) y = Concat({Slice(y + 1, {1}, {-1}), Slice(y, {0}, {1})}, 0);
  const Plan plan = Must(session.Compile({{x}, {y}}));
  const Counters before = ReadCounters();
  const std::vector<float> result = Elements(Must(plan.Run({Tensor::Zeros(kFloat32, {1000})}))[0]);
  EXPECT_THAT(result, Each(4995));
  EXPECT_LT((ReadCounters() - before).bytes_allocated, 8 * 4000);
}

TEST_F(Running, AStepThatWorksInPlaceIsDescribedWithItsOwnShape) {
  const Plan plan = Must(session.Compile({{x}, {Sum(Square(Reshape(Neg(x), {2, 3})), {0})}}));
  const std::vector<StepView> steps = ViewOf(plan, {{6}}).steps;
  ASSERT_EQ(steps.size(), 5);
  EXPECT_EQ(steps[1].results[0].shape, Shape{6});
  EXPECT_EQ(steps[2].results[0].shape, (Shape{2, 3}));
  EXPECT_EQ(steps[1].results[0].place, "arena+0");
  EXPECT_EQ(steps[2].results[0].place, "arena+0");
}

TEST_F(Running, MemoryIsBoundedWhenShapesAndRequestsNeverRepeat) {
  const Plan plan = Must(session.Compile({{x}, {Sum(Neg(x), {0})}}));
  const std::vector<float> ones(4000, 1);
  int heap = 0;
  for (int size = 4000; size > 0; --size) {
    if (size == 3000) heap = HeapInUse();
    ASSERT_EQ(Elements(Must(plan.Run({Tensor::Borrow(ones.data(), {size})}))[0])[0], -size);
  }
  EXPECT_LT(HeapInUse(), heap + 50000);
}

TEST(LruCache, EvictsTheLeastRecentlyUsed) {
  LruCache<int> cache(2);
  int made = 0;
  const auto get = [&](const char* key) {
    return Must(cache.Get(key, [&]() -> Result<int> { return ++made; }));
  };
  EXPECT_THAT((std::vector{get("a"), get("b"), get("a"), get("c"), get("a"), get("b")}),
              ElementsAre(1, 2, 1, 3, 1, 4));
}

TEST_F(Running, ManyThreadsRunOnePlanAndGetTheSameBits) {
  const Output images = Reshape(x, {-1, 16, 16, 16});
  const Output y = Mean(Relu(Conv2D(images, RandomFloats({3, 3, 16, 32})) + 1), {1, 2});
  std::vector<Tensor> feeds;
  std::vector<std::vector<float>> expected;
  for (int64_t batch = 1; batch <= 3; ++batch) {
    feeds.push_back(RandomFloats({batch * 4096}));
    expected.push_back(Elements(Must(Session(graph).Run({{x, feeds.back()}}, {y}))[0]));
  }
  std::vector<std::jthread> threads(6);
  for (size_t t = 0; t < threads.size(); ++t) {
    threads[t] = std::jthread([&, t] {
      for (size_t i = t; i < t + 100; ++i) {
        ASSERT_EQ(Elements(Must(session.Run({{x, feeds[i % 3]}}, {y}))[0]), expected[i % 3]);
      }
    });
  }
  for (int i = 0; i < 200; ++i) Neg(x);  // The graph may grow meanwhile.
}

TEST_F(Running, DenormalsAreFlushedOnlyOnRequestAndOnlyDuringTheRun) {
  const std::vector<Feed> feeds = {{x, Floats({std::numeric_limits<float>::min()})}};
  const Output y = x / 2;
  EXPECT_EQ(Elements(Must(Session(graph, {.flush_denormals = true}).Run(feeds, {y}))[0])[0], 0);
  EXPECT_GT(Elements(Must(session.Run(feeds, {y}))[0])[0], 0);
}

TEST_F(Running, ARunnerKnowsItsShapesAndTakesNoOthers) {
  const Plan plan = Must(session.Compile({{x}, {Stack({x, x}), x}}));
  EXPECT_THAT(plan.Bind({{kAny}}), FailsWith("the feed 'x': a tensor needs known sizes"));
  Runner runner = Must(plan.Bind({{2}}));
  EXPECT_THAT(runner.output_shapes(), ElementsAre(Shape{2, 2}, Shape{2}));
  std::vector<Tensor> outputs(2);
  EXPECT_THAT(runner.Run(std::vector{Floats({1})}, outputs),
              FailsWith("bound to [2] for 'x', not to [1]"));
  ASSERT_THAT(runner.Run(std::vector{Floats({1, 2})}, outputs), IsOk());
  EXPECT_THAT(Elements(outputs[0]), ElementsAre(1, 2, 1, 2));
}

struct Ticks final : Resource {
  static constexpr std::string_view kKind = "ticks";
  float count = 0;
};

// A stateful op that gives the number of times that its resource has been used.
constexpr OpDef TickOp(std::string_view name, std::string_view container = "") {
  return {.name = "Tick",
          .schema = "x: float32 -> count: float32",
          .infer = InferLikeInput,
          .traits = {.stateful = true},
          .compute =
              [](const Problem& problem, std::span<const Tensor>, std::span<Tensor> outputs) {
                Must(outputs[0].mutable_view<float>())[0] =
                    ++static_cast<Ticks&>(*problem.resource).count;
                return Status();
              },
          .resource = ResourceId::Of<Ticks>(name, container)};
}

constexpr OpDef kClock = TickOp("clock");

TEST_F(Running, StatefulNodesAreNeitherMergedNorFoldedAndKeepTheirOrder) {
  const Output zero = Const(graph, 0.0);
  const Output first = AddNode(kClock, {zero});
  const ControlScope scope(graph, {Identity(first)});
  const Output second = AddNode(kClock, {zero});
  const Plan plan = Must(session.Compile({.fetches = {second, first}}));
  Must(plan.Run({}));
  const auto fetched = Must(plan.Run({}));
  EXPECT_THAT(Elements(fetched[0]), ElementsAre(4));
  EXPECT_THAT(Elements(fetched[1]), ElementsAre(3));
}

TEST_F(Running, AResourceGoesByItsStoreItsKindItsContainerAndItsName) {
  static constexpr OpDef kElsewhere = TickOp("clock", "elsewhere"), kOwn = TickOp("");
  const Output variable = Variable(graph, "clock", 7.0);
  const auto tick = [&](const OpDef& op, const Session& in) {
    return Elements(Must(in.Run({}, {AddNode(op, {variable})}))[0])[0];
  };
  EXPECT_EQ(tick(kClock, session), 1);
  EXPECT_EQ(tick(kClock, Session(graph, {.store = session.store()})), 2);
  EXPECT_EQ(tick(kClock, Session(graph)), 1);
  EXPECT_EQ(tick(kElsewhere, session), 1);
  for (int node = 0; node < 2; ++node) EXPECT_EQ(tick(kOwn, session), 1);
  EXPECT_THAT(session.store().names(), ElementsAre("clock"));
  EXPECT_THAT(Elements(Must(session.store().Get("clock"))), ElementsAre(7));
}

}  // namespace
}  // namespace weir
