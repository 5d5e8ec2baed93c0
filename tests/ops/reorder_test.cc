// The ops that repeat, mirror, roll, split and regroup elements, and facts about shapes.

#include <functional>
#include <limits>

#include "weir/tests/ops/kernel_testing.h"
#include "weir/weir.h"

namespace weir::kernel_testing {
namespace {

constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();

class ReorderTest : public OpTest {
 protected:
  // Element i of the result is element source(i) of the input, or zero if that is outside it.
  void Expect(const std::function<Output(const Output&)>& build, const Shape& input,
              const Shape& result, const std::function<Index(const Index&)>& source) {
    for (const DType dtype : {kUInt8, kFloat32, kString}) {
      const Tensor x = Random(dtype, input);
      const Tensor expected = Generate(dtype, result, [&](const Index& i) {
        const Index from = source(i);
        for (int axis = 0; axis < input.rank(); ++axis) {
          if (from[axis] < 0 || from[axis] >= input[axis]) return 0.0;
        }
        return At(x, from);
      });
      EXPECT_TRUE(Computes(build(In(x)), {expected}));
    }
  }
};

TEST_F(ReorderTest, FillBroadcastToAndTileRepeat) {
  Expect([](const auto& x) { return Fill({3, 7000}, x); }, {}, {3, 7000},
         [](const auto&) { return Index(); });
  Expect([](const auto& x) { return BroadcastTo(x, {2, 3, 20}); }, {3, 1}, {2, 3, 20},
         [](auto i) { return Index{i[1], 0}; });
  Expect([](const auto& x) { return Tile(x, {2, 1, 3}); }, {2, 3, 4}, {4, 3, 12},
         [](auto i) { return Index{i[0] % 2, i[1], i[2] % 4}; });
  EXPECT_TRUE(Computes(ZerosLike(In(Vector(kString, {1, 2}))), {Vector(kString, {0, 0})}));
  EXPECT_TRUE(Computes(OnesLike(In(Vector(kFloat16, {3, 4}))), {Vector(kFloat16, {1, 1})}));
  EXPECT_EQ(Tile(Unfed({kAny, 2}), {3, 0}).shape(), Shape({kAny, 0}));
  EXPECT_TRUE(Fails(Fill({2, -1}, In(1)), "a negative number in the shape [2,-1]"));
  EXPECT_TRUE(Fails(Fill({kLargest, kLargest}, In(1)), "too large"));
  EXPECT_TRUE(Fails(BroadcastTo(Unfed({2, 3}), {1, 3}), "[2,3] does not broadcast to [1,3]"));
  EXPECT_TRUE(Fails(Tile(Unfed({4}), {kLargest}), "too large"));
}

TEST_F(ReorderTest, ReverseAndRoll) {
  Expect([](const auto& x) { return Reverse(x, {0, -1}); }, {3, 4, 5}, {3, 4, 5},
         [](auto i) { return Index{2 - i[0], i[1], 4 - i[2]}; });
  Expect([](const auto& x) { return Roll(x, {-7, 1, 1}, {0, 2, -1}); }, {3, 4, 5}, {3, 4, 5},
         [](auto i) { return Index{(i[0] + 7) % 3, i[1], (i[2] + 3) % 5}; });
  EXPECT_TRUE(Computes(Roll(In({1, 2, 3}), kLargest, 0), {Tensor::Of({3, 1, 2}, {3})}));
  EXPECT_TRUE(Fails(Reverse(Unfed({2, 2}), {1, -1}), "axis 1 comes twice"));
  EXPECT_TRUE(Fails(Roll(Unfed({2}), {1, 1}, {0}), "of one length"));
  EXPECT_TRUE(Fails(Roll(Unfed({2}), 1, 1), "axis 1 is not in"));
}

TEST_F(ReorderTest, MirrorPadReflectsAboutTheEdgeCellOrBeyondIt) {
  for (const MirrorMode mode : {kReflect, kSymmetric}) {
    const int64_t edge = mode == kSymmetric ? 1 : 0;
    const auto mirror = [=](int64_t i, int64_t size) {
      return i < 0 ? -i - edge : i < size ? i : 2 * size - 2 + edge - i;
    };
    Expect([=](const auto& x) { return MirrorPad(x, {{2, 1}, {0, 3}}, mode); }, {3, 4}, {6, 7},
           [=](auto i) { return Index{mirror(i[0] - 2, 3), mirror(i[1], 4)}; });
  }
  EXPECT_TRUE(
      Computes(MirrorPad(In({1, 2}), {{2, 0}}, kSymmetric), {Tensor::Of({2, 1, 1, 2}, {4})}));
  EXPECT_TRUE(Fails(MirrorPad(In({1, 2}), {{2, 0}}), "padded by 2 but can mirror only 1"));
}

TEST_F(ReorderTest, SplitsCutAlongAnAxis) {
  const Tensor x = Random(kFloat32, {101, 6, 50});
  const auto part = [&](int64_t first, int64_t size) {
    return Generate(kFloat32, {101, size, 50},
                    [&](const Index& i) { return At(x, {i[0], first + i[1], i[2]}); });
  };
  EXPECT_TRUE(Computes(Split(In(x), 2, 1)[0], {part(0, 3), part(3, 3)}));
  EXPECT_TRUE(
      Computes(SplitBySizes(In(x), {0, -1, 2}, -2)[0], {part(0, 0), part(0, 4), part(4, 2)}));
  EXPECT_TRUE(Computes(Unstack(In(Tensor::Of({1, 2, 3, 4}, {2, 2})), 2, -1)[0],
                       {Tensor::Of({1, 3}, {2}), Tensor::Of({2, 4}, {2})}));
  EXPECT_EQ(SplitBySizes(Unfed({kAny, 3}), {2, -1}, 0)[1].shape(), Shape({kAny, 3}));
  EXPECT_TRUE(Fails(Split(In(x), 4, 1)[3], "6 does not divide into 4 equal parts"));
  EXPECT_TRUE(Fails(Split(In(x), 0, 1)[0], "'num_split' is 0"));
  EXPECT_TRUE(Fails(SplitBySizes(In(x), {7, -1}, 1)[0], "[7,-1] do not add up to 6"));
  EXPECT_TRUE(Fails(SplitBySizes(In(x), {kLargest, kLargest}, 1)[0], "too large"));
  EXPECT_TRUE(Fails(Unstack(In(x), 2, 1)[0], "has the size 6, not 2"));
}

TEST_F(ReorderTest, SpaceAndDepthTradePlaces) {
  const Shape space = {2, 4, 6, 3}, depth = {2, 2, 3, 12};
  const auto in_space = [](const Index& i) {
    return Index{i[0], 2 * i[1] + i[3] / 6, 2 * i[2] + i[3] / 3 % 2, i[3] % 3};
  };
  const auto in_depth = [](const Index& i) {
    return Index{i[0], i[1] / 2, i[2] / 2, i[1] % 2 * 6 + i[2] % 2 * 3 + i[3]};
  };
  Expect([](const auto& x) { return SpaceToDepth(x, 2); }, space, depth, in_space);
  Expect([](const auto& x) { return DepthToSpace(x, 2); }, depth, space, in_depth);

  const auto channels_first = [](auto source) {
    return [=](const Index& i) {
      const Index from = source({i[0], i[2], i[3], i[1]});
      return Index{from[0], from[3], from[1], from[2]};
    };
  };
  Expect([](const auto& x) { return SpaceToDepth(x, 2, kNCHW); }, {2, 3, 4, 6}, {2, 12, 2, 3},
         channels_first(in_space));
  Expect([](const auto& x) { return DepthToSpace(x, 2, kNCHW); }, {2, 12, 2, 3}, {2, 3, 4, 6},
         channels_first(in_depth));
  EXPECT_TRUE(Fails(DepthToSpace(Unfed(space), 2), "the size 3 is not a multiple of 4"));
  EXPECT_TRUE(Fails(SpaceToDepth(Unfed(space), 1), "must be at least 2"));
}

TEST_F(ReorderTest, SpaceAndBatchTradePlaces) {
  const Shape space = {2, 1, 5, 2}, batches = {12, 2, 4, 2};
  Expect([](const auto& x) { return SpaceToBatch(x, {3, 2}, {{4, 1}, {1, 2}}); }, space, batches,
         [](auto i) {
           return Index{i[0] % 2, 3 * i[1] + i[0] / 4 - 4, 2 * i[2] + i[0] / 2 % 2 - 1, i[3]};
         });
  Expect([](const auto& x) { return BatchToSpace(x, {3, 2}, {{4, 1}, {1, 2}}); }, batches, space,
         [](auto i) {
           const int64_t row = i[1] + 4, column = i[2] + 1;
           return Index{row % 3 * 4 + column % 2 * 2 + i[0], row / 3, column / 2, i[3]};
         });
  EXPECT_EQ(SpaceToBatch(Unfed({kAny, 4, kAny}), {2}, {{0, 0}}).shape(), Shape({kAny, 2, kAny}));
  EXPECT_TRUE(
      Fails(SpaceToBatch(Unfed({1, 5}), {2}, {{0, 0}}), "padded size 5 is not a multiple of 2"));
  EXPECT_TRUE(Fails(SpaceToBatch(Unfed({1, 4}), {0}, {{0, 0}}), "a size below 1"));
  EXPECT_TRUE(Fails(BatchToSpace(Unfed({2, 1}), {2}, {{2, 1}}), "it crops 3 of 2 cells"));
  EXPECT_TRUE(Fails(BatchToSpace(Unfed({3, 1}), {2}, {{0, 0}}), "batch size 3"));
}

TEST_F(ReorderTest, FactsAboutShapes) {
  const Output x = In(Tensor::Zeros(kInt8, {2, 3, 4}));
  EXPECT_TRUE(Computes(RankOf(x), {Tensor::Scalar(3)}));
  EXPECT_TRUE(Computes(NumElementsOf(x, kInt64), {Tensor::Scalar<int64_t>(24)}));
  EXPECT_TRUE(Computes(BroadcastArgs(In({3, 1}), {2, 1, 5}), {Tensor::Of({2, 3, 5}, {3})}));
  EXPECT_TRUE(Computes(StopGradient(In(7)), {Tensor::Scalar(7)}));
  EXPECT_EQ(EnsureShape(Unfed({kAny, 3}), {2, kAny}).shape(), Shape({2, 3}));
  EXPECT_TRUE(Fails(BroadcastArgs(In({3}), {2}), "do not broadcast"));
  EXPECT_TRUE(Fails(NumElementsOf(Unfed({1 << 16, 1 << 16})), "int32 cannot hold"));

  const Output any = Unfed(Shape::UnknownRank());
  const auto wrong = Session(graph_).Run({{any, Tensor::Scalar(1.F)}}, {EnsureShape(any, {kAny})});
  EXPECT_EQ(wrong.status().code(), StatusCode::kInvalidArgument);
}

}  // namespace
}  // namespace weir::kernel_testing
