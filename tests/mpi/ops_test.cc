#include <numeric>

#include "weir/tests/mpi/ranks.h"

namespace weir {
namespace {

using testing::ElementsAre;
using testing::FloatEq;

class Ops : public InJob {
 protected:
  // 1 + 2 + ... + size.
  int Triangle() const { return size * (size + 1) / 2; }

  Output Own(const std::vector<float>& values) const {
    return Const(graph, Tensor::Of(values, {std::ssize(values)})) * (rank + 1);
  }
};

TEST_F(Ops, RanksKnowTheirPlaces) {
  std::vector<int> ranks(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  EXPECT_EQ(Elements<int>(Fetch(mpi::AllGather(Const(graph, {rank})))), ranks);
  EXPECT_EQ(mpi::LocalRank(), rank);
}

TEST_F(Ops, AllReduceAddsEveryKindOfNumber) {
  for (const DType dtype : {kFloat16, kBFloat16, kFloat32, kFloat64, kInt8, kInt16, kInt32, kInt64,
                            kUInt8, kUInt16, kUInt32, kUInt64}) {
    const Output sum = mpi::AllReduce(Cast(Own({1, 3}), dtype), mpi::kSum);
    EXPECT_EQ(sum.dtype(), dtype);
    EXPECT_THAT(Elements(Fetch(Cast(sum, kFloat32))), ElementsAre(Triangle(), 3 * Triangle()));
  }
}

TEST_F(Ops, AllReduceAveragesFloats) {
  for (const DType dtype : {kFloat16, kBFloat16, kFloat32, kFloat64}) {
    const Output mean = mpi::AllReduce(Cast(Own({2, -4}), dtype), mpi::kMean);
    EXPECT_THAT(Elements(Fetch(Cast(mean, kFloat32))), ElementsAre(size + 1, -2 * (size + 1)));
  }
}

TEST_F(Ops, LargeAndEmptyTensorsArrive) {
  for (const int count : {0, 1 << 20}) {
    const Output x = Range(Const(graph, 0), count);
    const auto all_are = [&](const Output& actual, const Output& expected) {
      return Elements<int>(Fetch(actual)) == Elements<int>(Fetch(expected));
    };
    EXPECT_TRUE(all_are(mpi::AllReduce(x * (rank + 1), mpi::kSum), x * Triangle()));
    EXPECT_TRUE(all_are(mpi::Broadcast(x + rank), x));
    EXPECT_TRUE(all_are(mpi::AllGather(x + rank * count), Range(Const(graph, 0), count * size)));
  }
}

TEST_F(Ops, BroadcastGivesTheRootsValue) {
  for (int root = 0; root < size; ++root) {
    EXPECT_THAT(Elements(Fetch(mpi::Broadcast(Own({1, 2}), root))),
                ElementsAre(root + 1, 2 * (root + 1)));
  }
  EXPECT_THAT(Elements<bool>(Fetch(mpi::Broadcast(Const(graph, rank == 0)))), ElementsAre(true));
}

TEST_F(Ops, AllGatherJoinsUnevenParts) {
  const Output part = Placeholder(graph, "part", kInt32, {kAny, 2});
  const Output all = mpi::AllGather(part);
  EXPECT_EQ(all.shape(), Shape({kAny, 2}));
  for (const int least : {0, 2}) {
    std::vector<int> expected;
    for (int other = 0; other < size; ++other) {
      expected.insert(expected.end(), 2 * (least + other), other);
    }
    const Tensor own = Tensor::Of(std::vector(2 * (least + rank), rank), {least + rank, 2});
    const Tensor result = Must(session.Run({{part, own}}, {all}))[0];
    EXPECT_EQ(result.shape(), Shape({std::ssize(expected) / 2, 2}));
    EXPECT_EQ(Elements<int>(result), expected);
  }
}

// Rank r's loss is (r + 1) times a function of the collective's result.
TEST_F(Ops, GradientsAreThoseOfAllTheRanksLosses) {
  const Output x = Own({1, 2});
  const auto gradient = [&](const Output& y, const Output& of) {
    return Elements(Fetch(Gradients({y * (rank + 1)}, {of})[0]));
  };
  const auto twice = [](float value) { return ElementsAre(FloatEq(value), FloatEq(value)); };
  EXPECT_THAT(gradient(mpi::AllReduce(x, mpi::kSum), x), twice(Triangle()));
  EXPECT_THAT(gradient(mpi::AllReduce(x, mpi::kMean), x), twice((size + 1) / 2.F));
  EXPECT_THAT(gradient(mpi::Broadcast(x, size - 1), x), twice(rank == size - 1 ? Triangle() : 0));

  std::vector<float> values(rank + 1);
  std::iota(values.begin(), values.end(), 10.F * rank);
  const Output part = Const(graph, Tensor::Of(values, {rank + 1}));
  for (float& value : values) value *= 2.F * Triangle();
  EXPECT_EQ(gradient(Square(mpi::AllGather(part)), part), values);
}

// Each of the `size` losses is (the sum of the xs)^2, and each rank then adds up its gradient.
TEST_F(Ops, GradientsHaveGradients) {
  const Output x = Own({1});
  for (const Output& sum : {mpi::AllReduce(x, mpi::kSum), Sum(mpi::AllGather(x), 0)}) {
    const Output second = Gradients(Gradients({Square(sum)}, {x}), {x})[0];
    EXPECT_THAT(Elements(Fetch(second)), ElementsAre(2 * size * size));
  }
}

TEST_F(Ops, CollectivesAreNeitherMergedNorFoldedNorDropped) {
  const Output one = Const(graph, 1.0);
  const Output twice = mpi::AllReduce(one, mpi::kSum) + mpi::AllReduce(one, mpi::kSum);
  const Plan plan = Must(session.Compile({.fetches = {twice, ShapeOf(mpi::Broadcast(one))}}));
  for (int run = 0; run < 2; ++run) {
    const mpi::Traffic before = mpi::ReadTraffic();
    EXPECT_THAT(Elements(Must(plan.Run({}))[0]), ElementsAre(2 * size));
    EXPECT_EQ(mpi::ReadTraffic().collectives - before.collectives, 3);
    EXPECT_EQ(mpi::ReadTraffic().bytes - before.bytes, 3 * sizeof(float));
  }
}

TEST_F(Ops, CollectivesRunInLoops) {
  const Output x = Const(graph, 1.0);
  const std::vector<Output> end = While(
      {Const(graph, 0), x}, [](const auto& state) { return Less(state[0], 3); },
      [](const auto& state) {
        return std::vector{state[0] + 1, mpi::AllReduce(state[1], mpi::kSum)};
      });
  EXPECT_THAT(Elements(Fetch(end[1])), ElementsAre(size * size * size));
  EXPECT_THAT(Elements(Fetch(Gradients({end[1]}, {x})[0])), ElementsAre(size * size * size));
}

TEST_F(Ops, BadArgumentsAreNamed) {
  const Output x = Const(graph, {1, 2});
  EXPECT_THAT(mpi::AllReduce(x, mpi::kMean), FailsWith("a mean takes floats, not int32"));
  EXPECT_THAT(mpi::AllReduce(Const(graph, true), mpi::kSum), FailsWith("bool"));
  EXPECT_THAT(mpi::Broadcast(x, size), FailsWith("'Broadcast' (ops_test.cc:"));
  EXPECT_THAT(mpi::Broadcast(x, -1), FailsWith("the root is -1, but the job has"));
  EXPECT_THAT(mpi::Broadcast(Const(graph, Tensor::Scalar(std::string()))), FailsWith("string"));
  EXPECT_THAT(mpi::Broadcast(1), FailsWith("no input is in a graph"));
  EXPECT_THAT(mpi::AllGather(graph.Find("nothing")), FailsWith("nothing"));
  EXPECT_THAT(mpi::AllGather(Const(graph, 1)), FailsWith("a scalar has no axis"));
  const Output any = Placeholder(graph, "any", kInt32);
  EXPECT_THAT(session.Run({{any, Tensor::Scalar(1)}}, {mpi::AllGather(any)}),
              FailsWith("a scalar has no axis"));
}

TEST_F(Ops, ALoadedCollectiveIsRefused) {
  const std::string name = mpi::AllReduce(Const(graph, 1.0), mpi::kSum).name();
  const Graph loaded = Must(LoadFromBytes(Must(SaveToBytes(graph)), GraphFormat::kBinary));
  EXPECT_THAT(Session(loaded).Run({}, {name}), FailsWith("WeirAllReduce"));
}

}  // namespace
}  // namespace weir
