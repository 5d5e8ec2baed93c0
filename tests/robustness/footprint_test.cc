// A session's memory stays flat when shapes never repeat, and all of it counts against its limit.

#include "weir/session/compile/versions.h"
#include "weir/session/runtime/runtime.h"
#include "weir/tests/robustness/heap_bytes.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

constexpr int64_t kMiB = 1 << 20;

int64_t Charged(const Session& session) {
  return SessionAccess::RuntimeOf(session)->budget().bytes_held();
}

class Footprint : public testing::Test {
 protected:
  Status Run(const Session& session, const std::vector<Output>& fetches, int64_t rows) const {
    return session.Run({{x_, Tensor::Borrow(zeros_.data(), {rows, 16})}}, fetches).status();
  }

  const std::vector<float> zeros_ = std::vector<float>(kMiB);
  const Graph graph_;
  const Output x_ = Placeholder(graph_, "x", kFloat32, {kAny, 16});
};

TEST_F(Footprint, FetchesThatGrowLeaveNoTrail) {
  const std::vector<Output> fetches = {x_ + 1, x_ + 2, x_ + 3};
  const Session session(graph_);
  for (int64_t rows = 512; rows <= kMiB / 16; rows += 512) {
    ASSERT_THAT(Run(session, fetches, rows), IsOk());
  }
  EXPECT_LT(Charged(session), 16 * kMiB);  // The last three take 12.
}

TEST_F(Footprint, TheBudgetSeesWhatTheHeapHoldsAndBothStayFlat) {
  Output y = x_;
  for (int i = 0; i < 100; ++i) y = Softmax(MatMul(y, RandomFloats({16, 16})));
  const int64_t start = HeapBytes();
  const Session session(graph_, {.tuning = Tuning::kOff, .limits = {.memory_bytes = 64 * kMiB}});
  for (int rows = 1; rows <= 200; ++rows) ASSERT_THAT(Run(session, {y}, rows), IsOk());
  EXPECT_LT(Charged(session), 12 * kMiB);
  EXPECT_LT(HeapBytes() - start, Charged(session) * 5 / 4);
}

TEST_F(Footprint, WhatIsIdleGivesWayToWhatIsNeeded) {
  const Session session(graph_, {.limits = {.memory_bytes = 10 * kMiB}});
  // Each of these plans has an arena of 4 MiB.
  std::vector<Output> sums(6);
  for (int i = 0; i < 6; ++i) sums[i] = Sum(Cumsum(x_, 0), 0) + i;
  for (int round = 0; round < 2; ++round) {
    for (const Output& sum : sums) ASSERT_THAT(Run(session, {sum}, kMiB / 16), IsOk());
  }
  EXPECT_THAT(Run(session, {x_ + 1, x_ + 2}, kMiB / 16), IsOk());
  EXPECT_LE(Charged(session), 10 * kMiB);
}

TEST_F(Footprint, ARunThatIsTooLargeLeavesRoomForThoseThatWorked) {
  const Output h = Softmax(x_), y = Cumsum(Cumsum(h, 1), 0) + h;
  const Session session(graph_, {.limits = {.memory_bytes = 10 * kMiB}});
  constexpr int64_t kRowsPerMiB = kMiB / 64;
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(Run(session, {y}, 2 * kRowsPerMiB), IsOk());
    EXPECT_THAT(Run(session, {y}, 3 * kRowsPerMiB), FailsWith("memory_bytes"));
  }
}

// Each write depends on all those before it, so a list for each of what it sees would take 800 MB.
TEST_F(Footprint, KnowingWhatEachWriteSeesTakesMemoryInProportion) {
  constexpr int kCount = 20'000;
  const std::vector<Node> writes(kCount);
  const int64_t start = HeapBytes();
  Versions versions;
  for (int i = 0; i < kCount; ++i) {
    versions.Inherit(writes[i], std::vector(std::min(i, 1), &writes[std::max(i, 1) - 1]));
    versions.Write(writes[i], i, 1);
  }
  EXPECT_LT(HeapBytes() - start, 16 * kMiB);
  EXPECT_EQ(versions.SeenBy(writes[700], 699), 1);
  EXPECT_EQ(versions.SeenBy(writes[700], 701), 0);
}

}  // namespace
}  // namespace weir
