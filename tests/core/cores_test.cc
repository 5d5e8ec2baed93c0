#include <array>

#include "gtest/gtest.h"
#include "weir/core/cores/rehearsal.h"
#include "weir/core/cores/topology.h"
#include "weir/core/os/thread_pool.h"
#include "weir/tests/core/fake_root.h"

namespace weir {
namespace {

TEST(Topology, CountsTheCoresOfTheLargestNodeAndNoHyperthreads) {
  const Topology topology(FakeRoot({{"cpu/online", "0-7\n"},
                                    {"cpu/cpu0/topology/thread_siblings_list", "0,4\n"},
                                    {"cpu/cpu1/topology/thread_siblings_list", "1,5\n"},
                                    {"cpu/cpu2/topology/thread_siblings_list", "2-3\n"},
                                    {"cpu/cpu6/topology/thread_siblings_list", "6-7\n"},
                                    {"node/online", "0,2\n"},
                                    {"node/node0/cpulist", "0,4\n"},
                                    {"node/node2/cpulist", "1-3,5-7\n"}}));
  EXPECT_EQ(topology.CoresInOneNode(std::array{0, 1, 2, 3, 4, 5, 6, 7}), 3);
  EXPECT_EQ(topology.CoresInOneNode(std::array{3, 5}), 2);
  EXPECT_EQ(topology.CoresInOneNode(std::array{0, 2, 3, 4}), 1);
}

TEST(Topology, ThatIsHiddenMakesEachCpuACore) {
  EXPECT_EQ(Topology(FakeRoot({})).CoresInOneNode(std::array{0, 1, 9}), 3);
}

using Seconds = Rehearsal::Seconds;

Seconds pretended_time;

TEST(Rehearsal, DealsTasksToTheFirstFreeThread) {
  ThreadPool pool(2);
  Rehearsal rehearsal([] { return pretended_time; });
  for (const double serial : {3, 1, 2}) {
    rehearsal.BeginRun();
    pool.ParallelFor(3, [](int task) { pretended_time += Seconds(task == 0 ? 5 : 2); });
    rehearsal.EndStep(0, Seconds(9 + serial));
    pool.ParallelFor(2, [&](int branch) {
      pool.ParallelFor(4, [&](int) { pretended_time += Seconds(branch == 0 ? 0.5 : 1.5); });
      rehearsal.EndStep(1 + branch, Seconds(branch == 0 ? 2 : 6));
    });
    rehearsal.EndRun();
  }
  const std::vector<Rehearsal::Step>& steps = rehearsal.steps();
  ASSERT_EQ(steps.size(), 3);
  EXPECT_EQ(steps[0].tasks, 3);
  EXPECT_EQ(steps[0].work.count(), 10);
  EXPECT_EQ(steps[0].span.count(), 6);
  EXPECT_EQ((steps[1].span + steps[2].span).count(), 6);
}

}  // namespace
}  // namespace weir
