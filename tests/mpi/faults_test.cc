#include <mpi.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <iostream>
#include <thread>

#include "weir/tests/mpi/ranks.h"

namespace weir {
namespace {

using testing::AllOf;
using testing::ElementsAre;

// Rank 1 is the odd one out. Every rank checks the error that it gets.
class Faults : public InJob {
 protected:
  bool odd() const { return rank == 1; }

  Output One() const { return Const(graph, 1.0); }

  Output Hidden(int units = 4) const {
    return nn::Dense("hidden", units)(Fill({2, 3}, One() * (rank + 1)));
  }

  Output Step(const Output& hidden, const nn::Optimizer& optimizer = nn::Sgd()) const {
    const Output loss = Sum(nn::Dense("out", 2)(hidden), {0, 1});
    return mpi::Minimize(session, loss, optimizer, {}, {.bucket_bytes = 1});
  }
};

using Unlike = Faults;

TEST_F(Unlike, ShapesOfWeights) {
  EXPECT_THAT(Step(Hidden(odd() ? 5 : 4)),
              FailsWith("the ranks have different variables: rank 0 has 'hidden/kernel' as "
                        "float32[3,4] where rank 1 has 'hidden/kernel' as float32[3,5]"));
}

TEST_F(Unlike, NumbersOfVariables) {
  if (odd()) Variable(graph, "extra", 1);
  EXPECT_THAT(mpi::BroadcastVariables(session),
              FailsWith("rank 0 has nothing more where rank 1 has 'extra' as int32[]"));
}

TEST_F(Unlike, Ops) {
  EXPECT_THAT(Step(odd() ? Tanh(Hidden()) : Relu(Hidden())),
              AllOf(FailsWith("different graphs: rank 0 has Relu 'Relu' (faults_test.cc:"),
                    FailsWith("where rank 1 has Tanh 'Tanh' (faults_test.cc:")));
}

TEST_F(Unlike, Attributes) {
  EXPECT_THAT(Step(LeakyRelu(Hidden(), {odd() ? 0.1F : 0.2F})),
              AllOf(FailsWith("rank 0 has LeakyRelu"),
                    FailsWith("where rank 1 has one with other inputs or attributes")));
}

TEST_F(Unlike, Rates) {
  EXPECT_THAT(Step(Hidden(), nn::Sgd{.rate = odd() ? 0.25 : 0.5}),
              AllOf(FailsWith("0.5 where rank 1 has"), FailsWith("0.25")));
}

TEST_F(Unlike, DataAndNodesThatTheStepDoesNotNeedAreNoFault) {
  if (odd()) Relu(One());
  const Output x = Fill({2 + rank, 3}, One() * rank);
  EXPECT_THAT(Try(Step(Relu(nn::Dense("hidden", 4)(x)))), IsOk());
}

TEST_F(Unlike, AVariableThatCannotBeSentIsNamed) {
  Variable(graph, "word", Tensor::Scalar(std::string("a")));
  EXPECT_THAT(mpi::BroadcastVariables(session), FailsWith("the graph has 'word' as string[]"));
}

// These run with 3 ranks.
class OutOfStep : public Faults {
 protected:
  // Later collectives repeat the failure, and so does leaving.
  void ExpectAt(const Status& status, const std::string& others, const std::string& odd_one) const {
    const std::string text =
        "the ranks are out of step: ranks 0 and 2 are at " + others + "; rank 1 is at " + odd_one;
    EXPECT_THAT(status, FailsWith(text));
    EXPECT_THAT(Try(mpi::AllReduce(One(), mpi::kSum)), FailsWith(text));
    EXPECT_THAT(mpi::Finalize(), FailsWith(text));
  }
};

TEST_F(OutOfStep, Shapes) {
  ExpectAt(Try(mpi::AllReduce(Fill({odd() ? 3 : 2, odd() ? 2 : 3}, One()), mpi::kSum)),
           "'AllReduce', the sum of float32[2,3]", "'AllReduce', the sum of float32[3,2]");
}

TEST_F(OutOfStep, DTypes) {
  ExpectAt(Try(mpi::AllReduce(Cast(One(), odd() ? kInt32 : kFloat32), mpi::kSum)),
           "'AllReduce', the sum of float32[]", "'AllReduce', the sum of int32[]");
}

TEST_F(OutOfStep, Reductions) {
  ExpectAt(Try(mpi::AllReduce(One(), odd() ? mpi::kMean : mpi::kSum)),
           "'AllReduce', the sum of float32[]", "'AllReduce', the mean of float32[]");
}

TEST_F(OutOfStep, Roots) {
  ExpectAt(Try(mpi::Broadcast(One(), odd() ? 1 : 0)),
           "'Broadcast', rank 0's broadcast of float32[]", "'Broadcast', rank 1's broadcast");
}

TEST_F(OutOfStep, LaterAxesOfAGather) {
  ExpectAt(Try(mpi::AllGather(Fill({rank, odd() ? 3 : 2}, One()))),
           "'AllGather', a gather of float32[?,2]", "'AllGather', a gather of float32[?,3]");
}

TEST_F(OutOfStep, Order) {
  const Output a = mpi::AllReduce(One(), mpi::kSum), b = mpi::AllReduce(One(), mpi::kSum);
  ExpectAt(session.Run({}, {odd() ? b : a, odd() ? a : b}).status(),
           "'AllReduce', the sum of float32[]", "'AllReduce_1', the sum of float32[]");
}

TEST_F(OutOfStep, FewerSteps) {
  const Output step = Step(Hidden());
  ASSERT_THAT(Try(step), IsOk());
  const std::vector<float> weights = Elements(Fetch(graph.Find("out/kernel")));
  EXPECT_THAT(odd() ? mpi::Finalize() : Try(step),
              FailsWith("ranks 0 and 2 are at the start of step 2 of 'optimizer'; rank 1 is at the "
                        "end of the program"));
  EXPECT_EQ(Elements(Fetch(graph.Find("out/kernel"))), weights);
  EXPECT_FALSE(mpi::Finalize().ok());
}

TEST_F(OutOfStep, ARestoreOnOneRankAlone) {
  const Output step = Step(Hidden());
  if (odd()) {
    ASSERT_THAT(session.SetVariable("optimizer/step", Tensor::Scalar<int64_t>(7)), IsOk());
  }
  ExpectAt(Try(step), "the start of step 1 of 'optimizer'", "the start of step 8 of 'optimizer'");
}

// Its buckets are under way when the run fails, and then its session and its memory go.
TEST_F(OutOfStep, ARunFailsDuringTheBackwardPass) {
  RegisterPassingOp("OnTheWayBack", [&] {
    return odd() ? Status(StatusCode::kInvalidArgument, "a bad value") : Status();
  });
  const Status status = Try(Step(Tanh(WithBackwardHook(Tanh(Hidden())))));
  session = Session(graph);
  if (odd()) {
    EXPECT_THAT(status, FailsWith("a bad value"));
  }
  ExpectAt(odd() ? Try(mpi::Broadcast(One())) : status,
           "bucket 3 of 'optimizer', the mean of float32[12]", "'Broadcast'");
}

// The others come only when rank 1 has given up, and its part still reaches them. The stop comes
// once the run has copied its input, which is as the collective starts.
TEST_F(OutOfStep, ARunIsCancelled) {
  const Output x = Placeholder(graph, "x", kFloat32, {1});
  const Plan plan = Must(session.Compile({{x}, {mpi::AllReduce(x, mpi::kSum)}}));
  if (odd()) {
    std::stop_source stop;
    const std::jthread stopper([&, before = ReadCounters()] {
      while ((ReadCounters() - before).bytes_copied == 0) std::this_thread::yield();
      stop.request_stop();
    });
    const CancelScope scope(stop.get_token());
    EXPECT_EQ(plan.Run({Tensor::Of({1.F}, {1})}).status().code(), StatusCode::kCancelled);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (!odd()) {
    EXPECT_THAT(Elements(Must(plan.Run({Tensor::Of({1.F}, {1})}))[0]), ElementsAre(3));
  }
  ExpectAt(Try(mpi::Broadcast(One())), "'Broadcast', rank 0's broadcast of float32[]",
           "the cancelling of 'AllReduce'");
}

TEST(Joining, ComesOnceAndBeforeAnyCollective) {
  const Graph graph;
  const Output w = Variable(graph, "w", 1.0);
  const Session session(graph, {.threads = 1});
  const auto not_joined = FailsWith("mpi::Init has not been called");
  EXPECT_THAT(mpi::AllReduce(w, mpi::kSum), not_joined);
  EXPECT_THAT(mpi::Minimize(session, w, nn::Sgd()), not_joined);
  EXPECT_THAT(mpi::BroadcastVariables(session), not_joined);
  EXPECT_THAT(mpi::Finalize(), not_joined);
  EXPECT_THAT(mpi::Init({.timeout = {}}), FailsWith("must be above 0"));

  ASSERT_THAT(mpi::Init(), IsOk());
  EXPECT_THAT(mpi::Init(), FailsWith("already"));
  const Output sum = mpi::AllReduce(w, mpi::kSum);
  EXPECT_THAT(mpi::Finalize(), IsOk());
  EXPECT_THAT(session.Run({}, {sum}), FailsWith("mpi::Finalize has been called"));
}

TEST(Joining, LeavesMpiToAProgramThatInitialisedIt) {
  int threading = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &threading);
  ASSERT_THAT(mpi::Init(), IsOk());
  const Graph graph;
  const Output sum = mpi::AllReduce(Const(graph, 1.0), mpi::kSum);
  EXPECT_THAT(Elements(Must(Session(graph, {.threads = 1}).Run({}, {sum}))[0]), ElementsAre(3));
  EXPECT_THAT(mpi::Finalize(), IsOk());
  EXPECT_EQ(MPI_Barrier(MPI_COMM_WORLD), MPI_SUCCESS);
  MPI_Finalize();
}

TEST(Joining, NeedsThreads) {
  int threading = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SINGLE, &threading);
  EXPECT_THAT(mpi::Init(), FailsWith("needs MPI_THREAD_MULTIPLE"));
  MPI_Finalize();
}

// ranks_test.sh checks how these jobs end.
class Ending : public Faults {
 protected:
  void TrainUnless(void (*stop)()) const {
    const Output step = Step(Hidden());
    ASSERT_THAT(Try(step), IsOk());
    if (odd()) stop();
    std::cerr << std::string(Try(step).message()) + "\n";
  }
};

TEST_F(Ending, OneRankReturnsEarly) {
  TrainUnless([] { std::exit(0); });
}

TEST_F(Ending, OneRankExitsWithAFailure) {
  TrainUnless([] { std::exit(3); });
}

TEST_F(Ending, OneRankIsKilled) {
  TrainUnless([] { std::raise(SIGKILL); });
}

TEST_F(Ending, OneRankFailsWhileTheOtherIsBusy) {
  if (odd()) std::exit(3);
  while (true) pause();
}

TEST(Waiting, OneRankNeverComes) {
  ASSERT_THAT(mpi::Init({.timeout = std::chrono::milliseconds(100)}), IsOk());
  while (mpi::Rank() == 1) pause();
  const Graph graph;
  const Output sum = mpi::AllReduce(Const(graph, 1.0), mpi::kSum);
  std::cerr << std::string(Session(graph).Run({}, {sum}).status().message()) + "\n";
}

}  // namespace
}  // namespace weir
