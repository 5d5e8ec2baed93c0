// This program replaces operator new and pthread_mutex_lock, to count their calls.

#include <dlfcn.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>

#include "weir/tests/testing.h"

namespace {

std::atomic<int> news;
std::atomic<int> locks;

}  // namespace

void* operator new(size_t bytes) {
  ++news;
  return std::malloc(bytes);
}
void operator delete(void* data) noexcept { std::free(data); }
void operator delete(void* data, size_t /*bytes*/) noexcept { std::free(data); }

extern "C" int pthread_mutex_lock(pthread_mutex_t* mutex) {
  ++locks;
  return reinterpret_cast<int (*)(pthread_mutex_t*)>(dlsym(RTLD_NEXT, "pthread_mutex_lock"))(mutex);
}

namespace weir {
namespace {

class RealTime : public testing::Test {
 protected:
  Plan Compile(int threads) const {
    const Output gated = Sigmoid(x * 2) * Pad(Slice(x, {0, 1}, {-1, -1}), {{0, 0}, {0, 1}});
    const Output y = Softmax(Transpose(gated - Mean(gated, {0}), {1, 0}));
    return Must(Session(graph, {.threads = threads}).Compile({{x}, {Reshape(y, {-1})}}));
  }

  Graph graph;
  Output x = Placeholder(graph, "x", kFloat32);
  std::vector<Tensor> inputs = {RandomFloats({256, 512})};
  std::vector<Tensor> outputs = {Tensor::Zeros(kFloat32, {int64_t{256} * 512})};
};

TEST_F(RealTime, AWarmPlanWithTheCallersOutputsAllocatesNothing) {
  const Plan plan = Compile(2);
  ASSERT_THAT(plan.Run(inputs, outputs), IsOk());
  const Counters before = ReadCounters();
  news = 0;
  const Status status = plan.Run(inputs, outputs);
  EXPECT_EQ(news.load(), 0);
  EXPECT_EQ((ReadCounters() - before).allocations, 0);
  EXPECT_THAT(status, IsOk());
}

TEST_F(RealTime, EvenTheFirstRunOfARunnerAllocatesNothingAndTakesNoLock) {
  const Plan plan = Compile(1);
  Runner runner = Must(plan.Bind({inputs[0].shape()}));
  ASSERT_GT(std::min(news.exchange(0), locks.exchange(0)), 0) << "the counting does not work";
  const Status status = runner.Run(inputs, outputs);
  EXPECT_EQ(std::pair(news.load(), locks.load()), std::pair(0, 0));
  EXPECT_THAT(status, IsOk());
  EXPECT_TRUE(Close(outputs[0], Must(plan.Run(inputs))[0]));
}

TEST_F(RealTime, ARunnerMakesNoSystemCall) {
  Runner runner = Must(Compile(1).Bind({inputs[0].shape()}));
  // In strict mode the kernel kills a process for any call but read, write and exit.
  const auto run = [&] {
    const bool ok =
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) != 0 ? false : runner.Run(inputs, outputs).ok();
    syscall(SYS_exit, ok ? 0 : 1);
  };
  if (prctl(PR_GET_SECCOMP) != 0) GTEST_SKIP() << "this process already has a filter";
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
}

TEST_F(RealTime, OneThreadStartsNoOther) {
  const Plan plan = Compile(1);
  ASSERT_THAT(plan.Run(inputs, outputs), IsOk());
  const std::filesystem::directory_iterator threads("/proc/self/task");
  EXPECT_EQ(std::distance(threads, {}), 1);
}

}  // namespace
}  // namespace weir
