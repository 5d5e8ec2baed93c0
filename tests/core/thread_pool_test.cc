#include "weir/core/os/thread_pool.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sched.h>

#include <latch>
#include <limits>

#include "weir/core/os/float_mode.h"
#include "weir/core/os/machine.h"

namespace weir {
namespace {

TEST(ThreadPool, RunsEachTaskOnce) {
  for (const int threads : {1, 2, 3, 16}) {
    ThreadPool pool(threads);
    for (int count = 0; count < 200; ++count) {
      std::vector<int> runs(count);
      pool.ParallelFor(count, [&](int task) { ++runs[task]; });
      ASSERT_THAT(runs, testing::Each(1)) << count << " tasks on " << threads << " threads";
    }
  }
}

TEST(ThreadPool, ACallerFinishesWhileEveryWorkerIsStuckInAnothersLoop) {
  ThreadPool pool(2);
  std::latch stuck(2);
  std::latch released(1);
  const std::jthread other([&] {
    pool.ParallelFor(2, [&](int) {
      stuck.count_down();
      released.wait();
    });
  });
  stuck.wait();
  int sum = 0;
  pool.ParallelFor(5, [&](int task) { sum += task; });
  released.count_down();
  EXPECT_EQ(sum, 10);
}

TEST(ThreadPool, WorkersComeBackOnceCallersNoLongerFillTheCores) {
  const int threads = std::max(UsableCores(), 2);
  ThreadPool pool(threads);
  std::atomic<int> runs = 0;
  {
    std::vector<std::jthread> callers(threads + 1);
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] {
        for (int loop = 0; loop < 100; ++loop) {
          pool.ParallelFor(3, [&](int) {
            ++runs;
            std::this_thread::yield();
          });
        }
      });
    }
  }
  EXPECT_EQ(runs, (threads + 1) * 100 * 3);
  std::latch all(threads);  // The loop ends only if every worker takes a task.
  pool.ParallelFor(threads, [&](int) { all.arrive_and_wait(); });
}

TEST(ThreadPool, LoopsNest) {
  ThreadPool pool(3);
  std::atomic<int> runs = 0;
  pool.ParallelFor(4, [&](int) { pool.ParallelFor(5, [&](int) { ++runs; }); });
  EXPECT_EQ(runs, 20);
  EXPECT_FALSE(ThreadPool::InTask());
}

TEST(ThreadPool, TasksFollowTheCallersTreatmentOfDenormals) {
  ThreadPool pool(2);
  const auto halve_on_both_threads = [&] {
    std::latch both(2);
    std::vector<float> halves(2);
    pool.ParallelFor(2, [&](int task) {
      both.arrive_and_wait();
      const volatile float smallest = std::numeric_limits<float>::min();
      halves[task] = smallest / 2;
    });
    return halves;
  };
  std::vector<float> flushed;
  {
    const FlushDenormals flush(true);
    flushed = halve_on_both_threads();
  }
  EXPECT_THAT(flushed, testing::Each(0));
  EXPECT_THAT(halve_on_both_threads(), testing::Each(testing::Gt(0)));
}

TEST(ThreadPool, CountsOnlyTheCoresThatItMayUse) {
  std::jthread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(UsableCores(), 1);
  }).join();
}

TEST(ThreadPool, HandsATasksExceptionToTheCaller) {
  for (const int threads : {1, 3}) {
    ThreadPool pool(threads);
    EXPECT_THROW(pool.ParallelFor(9, [](int) { throw std::bad_alloc(); }), std::bad_alloc);
    EXPECT_FALSE(ThreadPool::InTask());
    std::atomic<int> sum = 0;
    pool.ParallelFor(4, [&](int task) { sum += task; });
    EXPECT_EQ(sum, 6);
  }
}

TEST(ThreadPool, IsSharedBySize) {
  EXPECT_EQ(ThreadPool::Shared(2), ThreadPool::Shared(2));
  EXPECT_EQ(ThreadPool::Shared(3)->threads(), 3);
}

TEST(WorkSplit, CoversTheRangeInPartsOfAtLeastTheGrain) {
  const ThreadPool pool(4);
  EXPECT_EQ(WorkSplit(pool, 10, 100).parts(), 1);
  EXPECT_EQ(WorkSplit(pool, 1000, 1).parts(), 4);
  const WorkSplit split(pool, 10, 3);
  EXPECT_THAT((std::vector{split.begin(0), split.begin(1), split.begin(2), split.end(2)}),
              testing::ElementsAre(0, 3, 6, 10));
}

}  // namespace
}  // namespace weir
