#include <cmath>
#include <limits>
#include <random>

#include "weir/ops/fused/cache.h"
#include "weir/ops/fused/transformer.h"
#include "weir/tests/plans.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

class CacheKernels : public testing::Test {
 protected:
  int64_t Between(int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(random);
  }
  int64_t OneOr(int64_t size) { return Between(0, 1) == 0 ? 1 : size; }

  Output Fed(const Tensor& value) {
    const Output input = Placeholder(graph, "", value.dtype(), value.shape());
    feeds.push_back({input, value});
    return input;
  }

  Output Integers(const Shape& shape, int64_t low, int64_t high) {
    std::vector<int64_t> values(shape.num_elements());
    for (int64_t& value : values) value = Between(low, high);
    return Fed(Tensor::Of(values, shape));
  }

  void ExpectLikePieces(const Output& y) {
    const Tensor expected = Must(DecomposingSession(graph).Run(feeds, {y}))[0];
    ForEachInstructionSet([&](const std::string& name) {
      for (const int threads : {1, 3})
        EXPECT_TRUE(Close(Must(Session(graph, {.threads = threads}).Run(feeds, {y}))[0], expected))
            << name << " on " << threads;
    });
    feeds.clear();
  }

  std::mt19937 random;
  const Graph graph;
  std::vector<Feed> feeds;
};

TEST_F(CacheKernels, AttentionIsItsPiecesForAnyBounds) {
  for (int trial = 0; trial < 40; ++trial) {
    SCOPED_TRACE(trial);
    const int64_t batch = Between(1, 2), groups = Between(1, 3), heads = groups * Between(1, 5);
    const int64_t queries = trial % 2 == 0 ? Between(1, 2) : Between(3, 40),
                  positions = trial % 4 < 2 ? Between(1, 30) : Between(250, 700);
    const int64_t depth = OneOr(16) * Between(1, 5), width = trial % 3 == 0 ? 64 : Between(1, 70);
    const GroupedAttentionParams params = {.scale = 0.5F,
                                           .softcap = trial % 5 == 0 ? 1.5F : 0,
                                           .heads_first = Between(0, 1) == 0,
                                           .zeroes_nan = Between(0, 1) == 0};
    const DType cache = trial % 3 == 1 ? kFloat16 : kFloat32;
    GroupedOperands operands = {
        Fed(RandomFloats(params.heads_first ? Shape{batch, heads, queries, depth}
                                            : Shape{batch, queries, heads, depth})),
        Cast(Fed(RandomFloats({batch, groups, positions, depth})), cache),
        Cast(Fed(RandomFloats({batch, groups, positions, width})), cache),
        Integers({OneOr(batch), OneOr(queries)}, -positions, positions / 2),
        Integers({OneOr(batch), OneOr(queries)}, 0, positions + 3)};
    if (Between(0, 1) == 0)
      operands.bias =
          Fed(RandomFloats({OneOr(batch), OneOr(heads), OneOr(queries), positions - OneOr(2) + 2}));
    if (Between(0, 2) == 0) operands.sinks = Fed(RandomFloats({heads}));
    ExpectLikePieces(GroupedAttention(operands, params));
  }
}

TEST_F(CacheKernels, AttentionReadsOnlyWhatAQuerySees) {
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  const Output keys = Fed(Tensor::Of<float>({kNan, 0, std::log(3.0F), kNan}, {1, 1, 4, 1})),
               values = Fed(Tensor::Of<float>({kNan, 4, 8, kNan}, {1, 1, 4, 1}));
  for (const int64_t queries : {1, 20}) {
    const Output ones = Fed(Tensor::Of(std::vector<float>(queries, 1), {1, queries, 1, 1}));
    const Output y =
        GroupedAttention({ones, keys, values, Integers({1, 1}, 1, 1), Integers({1, 1}, 3, 3)}, {});
    for (const Session& session : {Session(graph), DecomposingSession(graph)})
      EXPECT_THAT(Elements(Must(session.Run(feeds, {y}))[0]),
                  testing::Each(testing::FloatNear(7, 1e-5F)));
  }
}

TEST_F(CacheKernels, RotaryIsItsPieces) {
  for (int trial = 0; trial < 8; ++trial) {
    const Shape tables = {OneOr(2), OneOr(3), OneOr(5), 2 * Between(1, 35)};
    ExpectLikePieces(Rotary(Fed(RandomFloats({2, 3, 5, 70})), Fed(RandomFloats(tables)),
                            Fed(RandomFloats(tables)), trial % 2 == 0));
  }
}

TEST_F(CacheKernels, RowsAreWrittenWhereEachSequenceEnds) {
  ExpectLikePieces(WriteAt(Fed(RandomFloats({3, 2, 9, 4})), Fed(RandomFloats({3, 2, 2, 4})),
                           Integers({3}, 0, 7), 2));
  ExpectLikePieces(
      WriteAt(Fed(RandomFloats({9, 4})) * 2, Fed(RandomFloats({3, 4})), Integers({}, 6, 6), 0) + 1);
  for (const int64_t at : {-1, 7}) {
    const Output y =
        WriteAt(Fed(RandomFloats({9})), Fed(RandomFloats({3})), Integers({}, at, at), 0);
    EXPECT_THAT(Session(graph).Run(feeds, {y}), FailsWith("would not fit a cache of 9"));
  }
}

}  // namespace
}  // namespace weir
