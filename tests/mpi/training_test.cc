#include <cstring>
#include <filesystem>
#include <map>
#include <thread>

#include "hwy/targets.h"
#include "weir/tests/mpi/ranks.h"
#include "weir/tests/plans.h"

namespace weir {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::Pair;

constexpr int kBatch = 12;  // Of all the ranks together.
constexpr int kFeatures = 16;

// From a batch of features to the logits of 3 classes.
using Network = std::function<Output(const Output& x)>;

Output Perceptron(const Output& x) {
  return nn::Dense("out", 3)(Tanh(nn::Dense("middle", 5)(Tanh(nn::Dense("in", 7)(x)))));
}

Output ConvNet(const Output& x) {
  const Output edges = Relu(nn::Conv2D("conv", 4, {3, 3})(Reshape(x, {-1, 4, 4, 1})));
  return Perceptron(nn::Flatten(edges));
}

// Most of the table's rows are used in few steps, by few ranks.
Output Embedder(const Output& x, const nn::EmbeddingOptions& options) {
  const Output ids = Cast((Slice(x, {0, 0}, {-1, 2}) + 1) * 20, kInt32);
  return Perceptron(nn::Flatten(nn::Embedding("words", 40, 3, options)(ids)));
}

struct Recipe {
  Network network = Perceptron;
  nn::Optimizer optimizer = nn::Sgd{.rate = 0.3, .momentum = 0.9, .weight_decay = 0.01};
  nn::StepOptions step;
  mpi::DataParallelOptions options = {.bucket_bytes = 64};
  SessionOptions session = {.threads = 1};
};

// One rank of a job, or a single process that takes the whole of each batch.
struct Trainer {
  Trainer(const Recipe& recipe, bool in_job)
      : part(in_job ? mpi::Rank() : 0),
        parts(in_job ? mpi::Size() : 1),
        session(graph, recipe.session) {
    EXPECT_THAT(nn::SetSeed(graph, part), IsOk());  // Only a broadcast makes the ranks start alike.
    logits = recipe.network(x);
    const Output loss = nn::SoftmaxCrossEntropy(logits, labels);
    step = in_job ? mpi::Minimize(session, loss, recipe.optimizer, recipe.step, recipe.options)
                  : nn::Minimize(loss, recipe.optimizer, recipe.step);
  }

  std::vector<Feed> Batch(int number) const {
    std::mt19937 engine(number);
    std::uniform_real_distribution<float> uniform(-1, 1);
    std::vector<float> features(kBatch * kFeatures);
    std::vector<int> classes(kBatch);
    for (float& feature : features) feature = uniform(engine);
    for (int& label : classes) label = static_cast<int>(engine() % 3);
    const int count = kBatch / parts, first = part * count;
    return {{x, Tensor::Borrow(&features[first * kFeatures], {count, kFeatures}).CopyToHost()},
            {labels, Tensor::Borrow(&classes[first], {count}).CopyToHost()}};
  }

  void Train(int first_batch, int end_batch) const {
    for (int i = first_batch; i < end_batch; ++i) Must(session.Run(Batch(i), {}, {step}));
  }

  Tensor Value(const std::string& name) const {
    return Must(session.Run({}, {Cast(graph.Find(name), kFloat32)}))[0];
  }

  int part;
  int parts;
  Graph graph;
  Session session;
  Output x = Placeholder(graph, "x", kFloat32, {kAny, kFeatures});
  Output labels = Placeholder(graph, "labels", kInt32, {kAny});
  Output logits;
  Output step;
};

class Training : public InJob {
 protected:
  // How many ranks have the same bits as this one.
  int RanksWith(const Tensor& own) const {
    const Tensor all = Fetch(mpi::AllGather(ExpandDims(Const(graph, own), 0)));
    const Tensor host = own.CopyToHost();
    int count = 0;
    for (int other = 0; other < size; ++other) {
      const char* theirs = static_cast<const char*>(all.data()) + other * host.num_bytes();
      count += std::memcmp(theirs, host.data(), host.num_bytes()) == 0;
    }
    return count;
  }

  void ExpectSameOnAllRanks(const Trainer& trainer) const {
    ASSERT_FALSE(trainer.session.store().names().empty());
    for (const std::string& name : trainer.session.store().names()) {
      EXPECT_EQ(RanksWith(Must(trainer.session.store().Get(name))), size) << name;
    }
  }

  // That covers the optimiser's state and its count of steps.
  void ExpectAlike(const Trainer& ranks, const Trainer& single) const {
    ExpectSameOnAllRanks(ranks);
    ASSERT_EQ(ranks.session.store().names(), single.session.store().names());
    for (const std::string& name : single.session.store().names()) {
      EXPECT_TRUE(Close(ranks.Value(name), single.Value(name))) << name;
    }
  }

  void ExpectLikeOneProcess(const Recipe& recipe) const {
    const Trainer ranks(recipe, true), single(recipe, false);
    const Tensor before = single.Value("out/kernel");
    ranks.Train(0, 6);
    single.Train(0, 6);
    EXPECT_FALSE(Close(single.Value("out/kernel"), before));
    ExpectAlike(ranks, single);
  }

  // Each rank has its own, so a file that rank 0 saves is not there for the others.
  std::filesystem::path Checkpoint() const {
    return testing::TempDir() + "rank" + std::to_string(rank) + ".safetensors";
  }
};

TEST_F(Training, MatchesOneProcessOnTheCombinedBatch) {
  ExpectLikeOneProcess({.network = ConvNet});
  ExpectLikeOneProcess({.optimizer = nn::AdamW{.rate = nn::CosineDecay(0.02, 10)}, .options = {}});
}

TEST_F(Training, ClipsTheMeanAndNotEachRanksGradient) {
  ExpectLikeOneProcess({.step = {.clip_value = 0.05, .clip_norm = 0.1}});
}

TEST_F(Training, UpdatesAnEmbeddingAsOneProcessDoes) {
  ExpectLikeOneProcess({[](const Output& x) { return Embedder(x, {}); }});
  ExpectLikeOneProcess({[](const Output& x) { return Embedder(x, {.sparse_updates = true}); }});
  ExpectLikeOneProcess(
      {[](const Output& x) { return Embedder(x, {.shards = 3, .sparse_updates = true}); }});
  ExpectLikeOneProcess({[](const Output& x) { return Embedder(x, {}); }, nn::Sgd{.rate = 0.3}});
}

TEST_F(Training, TrainsThroughALoop) {
  ExpectLikeOneProcess({[](const Output& x) {
    nn::Dense cell("cell", kFeatures);
    return Perceptron(While(
        {NumElementsOf(x) * 0, x}, [](const auto& state) { return Less(state[0], 2); },
        [&](const auto& state) { return std::vector{state[0] + 1, Tanh(cell(state[1]))}; })[1]);
  }});
}

TEST_F(Training, TakesOwnGradientsOfSeveralDTypes) {
  std::vector<Output> variables, gradients;
  for (const DType dtype : {kFloat32, kFloat64, kFloat16, kBFloat16}) {
    variables.push_back(Variable(graph, NameOf(dtype), Cast(Const(graph, 8 + rank), dtype)));
    gradients.push_back(Cast(Const(graph, 2 * (rank + 1)), dtype));
  }
  const NameScope scope(graph, "outer");
  ASSERT_THAT(Try(mpi::ApplyGradients(session, gradients, variables, nn::Sgd{.rate = 1})), IsOk());
  for (const Output& variable : variables) {
    EXPECT_THAT(Elements(Fetch(Cast(variable, kFloat32))), ElementsAre(8 - (size + 1)));
  }
}

TEST_F(Training, TrainsOnlyTheVariablesThatItIsGiven) {
  const Output a = Variable(graph, "a", 1.0 + rank), b = Variable(graph, "b", 2.0 + rank);
  ASSERT_THAT(Try(mpi::Minimize(session, a * b, {a}, nn::Sgd{.rate = 1})), IsOk());
  EXPECT_THAT(Elements(Fetch(Stack({a, b}))), ElementsAre(-1, 2));
}

// The mean of the ranks' means is that of the whole batch. Their variances are their own.
TEST_F(Training, AveragesMovingStatistics) {
  const Network plain = [](const Output& x) { return Perceptron(nn::BatchNorm("norm")(x)); };
  const Network in_branch = [&](const Output& x) {
    return If(
        Greater(NumElementsOf(x), 0), [&] { return std::vector{plain(x)}; },
        [&] { return std::vector{Slice(x, {0, 0}, {-1, 3})}; })[0];
  };
  for (const Network& network : {plain, in_branch}) {
    const Trainer ranks({network}, true), single({network}, false);
    ranks.Train(0, 4);
    single.Train(0, 4);
    ExpectSameOnAllRanks(ranks);
    EXPECT_TRUE(Close(ranks.Value("norm/mean"), single.Value("norm/mean")));
  }
  const Trainer apart({.network = plain, .options = {.average_statistics = false}}, true);
  apart.Train(0, 4);
  EXPECT_EQ(RanksWith(apart.Value("norm/mean")), 1);
  EXPECT_EQ(RanksWith(apart.Value("norm/scale")), size);
}

TEST_F(Training, EachRankHasItsOwnDropout) {
  const Output weights = Variable(graph, "weights", Fill({256}, Const(graph, 1.0)));
  const Output kept = nn::Dropout("dropout", 0.5)(weights);
  const Output step = mpi::Minimize(session, Sum(kept, 0), nn::Sgd());
  EXPECT_EQ(RanksWith(Must(session.Run({}, {kept}, {step}))[0]), 1);
}

TEST_F(Training, ResumesWithTheSameBits) {
  const Recipe recipe = {
      [](const Output& x) { return Perceptron(nn::Dropout("drop", 0.3)(nn::BatchNorm("n")(x))); },
      nn::Adam{.rate = 0.02}};
  const Trainer whole(recipe, true), resumed(recipe, true);
  whole.Train(0, 3);
  if (rank == 0) {
    ASSERT_THAT(SaveCheckpoint(whole.session, Checkpoint(), {{"at", "3"}}), IsOk());
  }
  whole.Train(3, 6);
  EXPECT_THAT(Must(mpi::RestoreCheckpoint(resumed.session, Checkpoint())),
              ElementsAre(Pair("at", "3")));
  resumed.Train(3, 6);
  for (const std::string& name : whole.session.store().names()) {
    EXPECT_EQ(Elements(resumed.Value(name)), Elements(whole.Value(name))) << name;
  }
}

TEST_F(Training, ResumesFromTheCheckpointOfOneProcess) {
  const Recipe recipe = {.optimizer = nn::Adam{.rate = nn::CosineDecay(0.02, 10)}};
  const Trainer ranks(recipe, true), single(recipe, false);
  single.Train(0, 3);
  if (rank == 0) {
    ASSERT_THAT(SaveCheckpoint(single.session, Checkpoint()), IsOk());
  }
  ASSERT_THAT(mpi::RestoreCheckpoint(ranks.session, Checkpoint()), IsOk());
  ranks.Train(3, 6);
  single.Train(3, 6);
  ExpectAlike(ranks, single);
}

TEST_F(Training, EveryRankLearnsWhyARestoreFailed) {
  const Result<Metadata> restored = mpi::RestoreCheckpoint(session, Checkpoint().concat(".absent"));
  EXPECT_THAT(restored, FailsWith("rank0.safetensors.absent"));
  EXPECT_EQ(restored.status().code(), StatusCode::kNotFound);
}

TEST_F(Training, BadArgumentsAreNamed) {
  const Output w = Variable(graph, "w", {1.0, 2.0});
  const nn::Sgd sgd;
  EXPECT_THAT(mpi::ApplyGradients(session, {}, {w}, sgd), FailsWith("0 gradients for 1 variable"));
  EXPECT_THAT(mpi::ApplyGradients(session, {Sum(w, 0)}, {w}, sgd),
              FailsWith("'w' is float32[2] but the gradient for it is float32[]"));
  EXPECT_THAT(mpi::ApplyGradients(session, {w}, {-w}, sgd), FailsWith("is not a variable"));
  EXPECT_THAT(mpi::Minimize(session, w, nn::Sgd{.momentum = -1}), FailsWith("cannot be negative"));
  EXPECT_THAT(mpi::Minimize(session, w, sgd, {.name = ""}), FailsWith("it needs a name"));
  EXPECT_THAT(mpi::Minimize(session, w, sgd, {}, {.bucket_bytes = -1}), FailsWith("bucket_bytes"));
  EXPECT_THAT(mpi::Minimize(Session(Graph()), w, sgd), FailsWith("not in the session's graph"));
}

// These need more than one rank.
using Ranks = Training;

// Odd ranks have only SSE2, and each rank has its own number of threads.
TEST_F(Ranks, KeepTheSameBitsOnUnlikeMachines) {
  const Network wide = [](const Output& x) {
    return Perceptron(nn::Dense("b", 300)(Tanh(nn::Dense("a", 300)(x))));
  };
  const nn::Schedule rate = nn::CosineDecay(0.02, 10);
  hwy::SetSupportedTargetsForTest(rank % 2 == 1 ? HWY_SSE2 : 0);
  for (const nn::Optimizer& optimizer :
       std::vector<nn::Optimizer>{nn::Sgd{rate}, nn::Sgd{rate, 0.9, 0.01, true}, nn::AdamW{rate}}) {
    const Trainer trainer({wide, optimizer, {.clip_norm = 0.1}, {}, {.threads = 1 + rank}}, true);
    trainer.Train(0, 4);
    ExpectSameOnAllRanks(trainer);
  }
  hwy::SetSupportedTargetsForTest(0);
}

// The backward pass stops short of the first layer until the last layer's mean has come back. If
// that were sent any later, or moved only while a run waits for it, this would never end.
TEST_F(Ranks, TheFirstBucketArrivesBeforeTheBackwardPassEnds) {
  static int64_t bytes_before = 0;
  static int64_t bytes_on_the_way = 0;
  constexpr int64_t kLastLayer = (8 * 3 + 3) * sizeof(float);
  constexpr int64_t kFirstLayer = (kFeatures * 8 + 8) * sizeof(float);
  RegisterPassingOp("OnTheWayBack", [] {
    while ((bytes_on_the_way = mpi::ReadTraffic().bytes - bytes_before) == 0) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return Status();
  });
  const Network network = [](const Output& x) {
    return nn::Dense("out", 3)(Tanh(WithBackwardHook(Tanh(nn::Dense("in", 8)(x)))));
  };
  const Trainer trainer({.network = network, .options = {.bucket_bytes = kLastLayer}}, true);
  bytes_before = mpi::ReadTraffic().bytes;
  trainer.Train(0, 1);
  EXPECT_EQ(bytes_on_the_way, kLastLayer);
  EXPECT_EQ(mpi::ReadTraffic().bytes - bytes_before, kLastLayer + kFirstLayer);
}

TEST_F(Ranks, AllTakeTheRateThatTheFirstIsFed) {
  const Output w = Variable(graph, "w", 8.0), rate = Placeholder(graph, "rate", kFloat32, {});
  const Output step = mpi::Minimize(session, w, nn::Sgd{rate});
  Must(session.Run({{rate, Tensor::Scalar(1.F + rank)}}, {}, {step}));
  EXPECT_THAT(Elements(Fetch(w)), ElementsAre(7));
}

TEST_F(Ranks, BucketsStartAmongTheGradientsAndAreWaitedForLast) {
  const Trainer trainer({ConvNet}, true);
  const Plan plan =
      Must(trainer.session.Compile({{trainer.x, trainer.labels}, {}, {trainer.step}}));
  const PlanView steps = ViewOf(plan, {{2, kFeatures}, {2}});
  SCOPED_TRACE(Describe(steps));
  std::map<std::string, std::vector<int>> positions;
  for (int i = 0; const std::string& ops : OpsIn(steps)) positions[ops].push_back(i++);
  ASSERT_GE(positions["WeirStartMean"].size(), 3);
  EXPECT_LT(positions["WeirStartMean"][2], positions.at("Conv2DBackpropFilter").front());
  EXPECT_LT(positions["WeirStartMean"].back(), positions.at("WeirFinishMean").front());
  EXPECT_LT(positions["WeirFinishMean"].back(), positions.at("ApplyMomentum").front());
}

TEST_F(Ranks, TwoStepsInOneRunSendEachGradientOnce) {
  const Output w = Variable(graph, "w", 8.0);
  const Output first = mpi::Minimize(session, Square(w), nn::Sgd{.rate = 0.25}, {.name = "first"});
  Output loss;
  {
    const ControlScope after(graph, {first});
    loss = Square(Identity(w));
  }
  const Output second = mpi::Minimize(session, loss, nn::Sgd{.rate = 0.25}, {.name = "second"});
  const int64_t before = mpi::ReadTraffic().bytes;
  ASSERT_THAT(Try(second), IsOk());
  EXPECT_EQ(mpi::ReadTraffic().bytes - before, 2 * sizeof(float));
  EXPECT_THAT(Elements(Fetch(w)), ElementsAre(2));
}

using Gpu = Training;

TEST_F(Gpu, TrainsThroughTheHost) {
  const Trainer ranks({.session = {.threads = 1, .device = kGpu, .gpu = mpi::LocalRank()}}, true);
  const Trainer single({}, false);
  ranks.Train(0, 4);
  single.Train(0, 4);
  EXPECT_EQ(Must(ranks.session.store().Get("out/kernel")).device(), kGpu);
  ASSERT_THAT(mpi::BroadcastVariables(ranks.session), IsOk());
  ranks.Train(4, 5);
  single.Train(4, 5);
  ExpectAlike(ranks, single);
}

TEST_F(Gpu, OpsTakeTensorsThatAreOnIt) {
  const Output x = Placeholder(graph, "x", kFloat32, {1});
  const Output y = x * 2;
  const std::vector<Tensor> results =
      Must(Session(graph, {.device = kGpu, .strict_placement = true})
               .Run({{x, Tensor::Of({rank + 1.F}, {1})}},
                    {-mpi::AllReduce(y, mpi::kSum), -mpi::Broadcast(y, 1), -mpi::AllGather(y)}));
  EXPECT_THAT(results, Each(testing::Property(&Tensor::device, kGpu)));
  EXPECT_THAT(Elements(results[0]), ElementsAre(-6));
  EXPECT_THAT(Elements(results[1]), ElementsAre(-4));
  EXPECT_THAT(Elements(results[2]), ElementsAre(-2, -4));
}

}  // namespace
}  // namespace weir
