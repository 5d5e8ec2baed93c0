#include <numeric>

#include "weir/tests/testing.h"

namespace weir {
namespace {

using testing::ElementsAre;

class ZeroCopy : public testing::Test {
 protected:
  Counters Cost() const { return ReadCounters() - start; }

  Graph graph;
  Output x = Placeholder(graph, "x", kFloat32);
  Session session{graph};
  std::vector<float> memory = {0, 1, 2, 3, 4, 5, 6, 7, 8};
  Tensor feed = Tensor::Borrow(memory.data() + 1, {4});  // Aligned to nothing more than a float.
  Counters start = ReadCounters();
};

TEST_F(ZeroCopy, AFeedIsNeitherCopiedNorWritten) {
  const auto fetched = Must(session.Run({{x, feed}}, {Neg(Square(Reshape(x, {2, 2})))}));
  EXPECT_THAT(Elements(fetched[0]), ElementsAre(-1, -4, -9, -16));
  EXPECT_THAT(Elements(feed), ElementsAre(1, 2, 3, 4));
  EXPECT_EQ(Cost().bytes_copied, 0);
}

TEST_F(ZeroCopy, TheSessionKeepsNoFeed) {
  const Output sizes = Placeholder(graph, "sizes", kInt32);
  const Output y = Neg(Reshape(x, sizes));
  int32_t shape[] = {4, 1};
  bool released = false;
  Must(session.Run({{x, Tensor::Adopt(memory.data(), {4}, [&] { released = true; })},
                    {sizes, Tensor::Borrow(shape, {2})}},
                   {y}));
  EXPECT_TRUE(released);
  std::swap(shape[0], shape[1]);
  EXPECT_EQ(Must(session.Run({{x, feed}, {sizes, Tensor::Borrow(shape, {2})}}, {y}))[0].shape(),
            (Shape{1, 4}));
}

TEST_F(ZeroCopy, AFetchOutlivesLaterRunsAndItsSession) {
  const Output y = Reshape(Neg(x), {2, 2});
  const Tensor first = Must(session.Run({{x, feed}}, {y}))[0];
  const Tensor second = Must(session.Run({{x, Tensor::Borrow(memory.data() + 5, {4})}}, {y}))[0];
  session = Session(Graph());
  EXPECT_FALSE(first.borrowed());
  EXPECT_THAT(Elements(first), ElementsAre(-1, -2, -3, -4));
  EXPECT_THAT(Elements(second), ElementsAre(-5, -6, -7, -8));
  EXPECT_EQ(Cost().bytes_copied, 0);
}

TEST_F(ZeroCopy, AViewOfABorrowedFeedIsBorrowedAndMovesNoBytes) {
  const Output y = Squeeze(ExpandDims(Reshape(Identity(x), {2, 2}), 0));
  const auto fetched = Must(session.Run({{x, feed}}, {y, x}));
  EXPECT_EQ(fetched[0].shape(), (Shape{2, 2}));
  for (const Tensor& tensor : fetched) {
    EXPECT_EQ(tensor.data(), feed.data());
    EXPECT_TRUE(tensor.borrowed());
  }
  EXPECT_EQ(Cost().bytes_copied, 0);
}

TEST_F(ZeroCopy, ViewsOfAResultShareItsBuffer) {
  const Output y = Neg(x);
  const auto fetched = Must(session.Run({{x, feed}}, {y, Reshape(y, {2, 2}), y}));
  EXPECT_EQ(fetched[1].data(), fetched[0].data());
  EXPECT_EQ(fetched[2].data(), fetched[0].data());
}

TEST_F(ZeroCopy, AFetchedConstantIsSharedAndReadOnly) {
  const Output constant = Const(graph, {1.0, 2.0});
  const Tensor first = Must(session.Run({}, {constant}))[0];
  EXPECT_EQ(Must(session.Run({}, {constant}))[0].data(), first.data());
  EXPECT_FALSE(first.writable());
}

TEST_F(ZeroCopy, TheLastKernelWritesIntoTheCallersOutput) {
  const Plan plan = Must(session.Compile({{x}, {Reshape(Neg(x), {2, 2})}}));
  Tensor outputs[] = {Tensor::Borrow(memory.data() + 5, {2, 2})};
  start = ReadCounters();
  ASSERT_THAT(plan.Run({&feed, 1}, outputs), IsOk());
  EXPECT_THAT(memory, ElementsAre(0, 1, 2, 3, 4, -1, -2, -3, -4));
  EXPECT_EQ(Cost().bytes_copied, 0);
  EXPECT_EQ(Cost().allocations, 0);
}

TEST_F(ZeroCopy, SoDoesAKernelWhoseShapeDependsOnValues) {
  const std::vector<Output> parts = DynamicPartition(x, {1, 0, 1, 1}, 2);
  const Plan plan = Must(session.Compile({{x}, {Reshape(parts[1], {3, 1}), parts[0]}}));
  Tensor outputs[] = {Tensor::Borrow(memory.data() + 6, {3, 1}), Tensor()};
  ASSERT_THAT(plan.Run({&feed, 1}, outputs), IsOk());
  EXPECT_THAT(memory, ElementsAre(0, 1, 2, 3, 4, 5, 1, 3, 4));
  EXPECT_THAT(Elements(outputs[1]), ElementsAre(2));
  EXPECT_EQ(Cost().bytes_copied, 0);
}

TEST_F(ZeroCopy, AFeedAConstantOrARepeatCostsOneCopyIntoTheCallersOutput) {
  const Output y = Neg(x);
  const Plan plan = Must(session.Compile({{x}, {x, Const(graph, {9.0, 9.0, 9.0, 9.0}), y, y}}));
  std::vector<Tensor> outputs(4);
  for (Tensor& output : outputs) output = Tensor::Zeros(kFloat32, {4});
  ASSERT_THAT(plan.Run({&feed, 1}, outputs), IsOk());
  EXPECT_THAT(Elements(outputs[0]), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(Elements(outputs[1]), testing::Each(9));
  EXPECT_THAT(Elements(outputs[3]), ElementsAre(-1, -2, -3, -4));
  EXPECT_EQ(Cost().bytes_copied, 3 * feed.num_bytes());
}

TEST_F(ZeroCopy, AnOutputThatCannotBeWrittenIsAnError) {
  const Plan plan = Must(session.Compile({{x}, {Identity(Neg(x), "y"), Square(x)}}));
  const auto run = [&](const Tensor& first, const Tensor& second = Tensor()) {
    Tensor outputs[] = {first, second};
    return plan.Run({&feed, 1}, outputs);
  };
  const Tensor free = Tensor::Borrow(memory.data() + 5, {4});
  EXPECT_THAT(run(Tensor::Borrow(memory.data() + 4, {4})), FailsWith("'y' overlaps the feed 'x'"));
  EXPECT_THAT(run(free, free), FailsWith("overlaps that for 'y'"));
  EXPECT_THAT(run(Tensor::Borrow(std::as_const(memory).data() + 5, {4})), FailsWith("read-only"));
  EXPECT_THAT(run(Tensor::Zeros(kInt32, {4})), FailsWith("is int32 but must be float32"));
  EXPECT_THAT(run(free.Reshaped({2, 2})), FailsWith("has the shape [2,2] but must have [4]"));
  EXPECT_THAT(run(Tensor::Zeros(kFloat32, {3})), FailsWith("has the shape [3] but must have [4]"));
  EXPECT_THAT(run(free.Reshaped({5})), FailsWith("cannot reshape"));
  EXPECT_THAT(memory, ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8));
  EXPECT_THAT(run(free), IsOk());
}

TEST_F(ZeroCopy, AFetchFeedsBackForAThousandStepsWithNoCopyAndNoGrowth) {
  constexpr int64_t kSize = 16;
  Tensor rotation = Tensor::Zeros(kFloat32, {kSize, kSize});
  for (int64_t i = 0; i < kSize; ++i) Must(rotation.mutable_view<float>())(i, (i + 1) % kSize) = 1;
  const Output next = Relu(MatMul(x, rotation) + 1);
  std::vector<float> values(kSize);
  std::iota(values.begin(), values.end(), 0.0F);
  Tensor state = Tensor::Of(values, {1, kSize});

  int heap = 0;
  for (int step = 0; step < 1010; ++step) {
    if (step == 10) std::tie(start, heap) = std::pair(ReadCounters(), HeapInUse());
    state = Must(session.Run({{x, state}}, {next}))[0];
  }
  EXPECT_LE(HeapInUse(), heap + 4096);  // A leak of one small block a step would show.
  EXPECT_EQ(Cost().bytes_copied, 0);
  EXPECT_EQ(Cost().allocations, 0);
  EXPECT_EQ(Elements(state)[1010 % kSize], 1010);
}

}  // namespace
}  // namespace weir
