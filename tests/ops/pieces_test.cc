#include "weir/ops/cpu/gemm/pieces.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <thread>
#include <vector>

namespace weir::cpu {
namespace {

TEST(Pieces, EachIsDoneOnceWhoeverDoesIt) {
  ThreadPool pool(3);
  for (const int parts : {1, 2, 3, 9, 70}) {
    for (const int count : {0, 1, 5, 1000}) {
      std::vector<int> done(count);
      Pieces::ForEach(pool, parts, count, [&](int, int64_t piece) { ++done[piece]; });
      EXPECT_THAT(done, testing::Each(1)) << parts << " parts";
    }
  }
}

TEST(Pieces, APartThatIsHeldUpLosesItsLastOnes) {
  ThreadPool pool(2);
  std::atomic<bool> begun = false, finished = false;
  std::vector<int64_t> taken[2];
  Pieces::Share(pool, 2, 8, [&](int part, Pieces& pieces) {
    while (part == 0 && !begun) std::this_thread::yield();
    while (const std::optional<int64_t> piece = pieces.Next()) {
      taken[part].push_back(*piece);
      begun = true;
      while (part == 1 && !finished) std::this_thread::yield();
    }
    finished = true;
  });
  EXPECT_THAT(taken[0], testing::ElementsAre(0, 1, 2, 3, 7, 6, 5));
  EXPECT_THAT(taken[1], testing::ElementsAre(4));
}

TEST(Pieces, ThoseOfAGridCoverItOnce) {
  constexpr int64_t kRows = 103, kColumns = 421;
  for (const int64_t most_rows : {5, 24, 200}) {
    const PiecedGrid grid({{kRows, 1, 3}, {kColumns, 32, 2}}, /*depth=*/4096, most_rows, /*unit=*/5,
                          /*strips=*/true);
    std::vector<int> covered(kRows * kColumns);
    for (int64_t number = 0; number < grid.count(); ++number) {
      const auto [rows, columns] = grid[number];
      EXPECT_LE(rows.size(), most_rows);
      EXPECT_EQ(columns.begin % 32, 0);
      for (int64_t i = rows.begin; i < rows.end; ++i) {
        for (int64_t j = columns.begin; j < columns.end; ++j) ++covered[i * kColumns + j];
      }
    }
    EXPECT_GT(grid.count(), 6);
    EXPECT_EQ(std::ranges::count(covered, 1), kRows * kColumns);
  }
}

}  // namespace
}  // namespace weir::cpu
