// This program replaces malloc, its kin and pthread_mutex_lock, to count their calls.

#include <dlfcn.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdlib>
#include <filesystem>

#include "weir/ops/fused/recurrence.h"
#include "weir/tests/generate/decoders.h"
#include "weir/tests/plans.h"
#include "weir/tests/testing.h"

namespace {

std::atomic<int> mallocs;
std::atomic<int> locks;

}  // namespace

// NOLINTBEGIN(clang-diagnostic-reserved-*, readability-inconsistent-declaration-parameter-name)
extern "C" {

void* __libc_calloc(size_t count, size_t size);
void* __libc_memalign(size_t alignment, size_t bytes);
void* __libc_realloc(void* data, size_t bytes);

void* aligned_alloc(size_t alignment, size_t bytes) {
  ++mallocs;
  return __libc_memalign(alignment, bytes);
}
void* malloc(size_t bytes) { return aligned_alloc(alignof(std::max_align_t), bytes); }
int posix_memalign(void** data, size_t alignment, size_t bytes) {
  *data = aligned_alloc(alignment, bytes);
  return *data == nullptr ? ENOMEM : 0;
}
void* calloc(size_t count, size_t size) {
  ++mallocs;
  return __libc_calloc(count, size);
}
void* realloc(void* data, size_t bytes) {
  ++mallocs;
  return __libc_realloc(data, bytes);
}
}
// NOLINTEND(clang-diagnostic-reserved-*, readability-inconsistent-declaration-parameter-name)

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
  mallocs = 0;
  const Status status = plan.Run(inputs, outputs);
  EXPECT_EQ(mallocs.load(), 0);
  EXPECT_EQ((ReadCounters() - before).allocations, 0);
  EXPECT_THAT(status, IsOk());
}

TEST_F(RealTime, BranchesThatRunSideBySideAllocateNothing) {
  std::vector<Output> towers(2, x);
  for (Output& tower : towers) {
    for (int i = 0; i < 8; ++i) tower = Tanh(MatMul(tower, RandomFloats({64, 64})));
  }
  const Plan plan = Must(Session(graph, {.threads = 2}).Compile({{x}, {towers[0] * towers[1]}}));
  ASSERT_THAT(ViewOf(plan, {{32, 64}}), HasStep({.branch = 2}));
  inputs = {RandomFloats({32, 64})};
  outputs = {Tensor::Zeros(kFloat32, {32, 64})};
  Runner runner = Must(plan.Bind({{32, 64}}));
  mallocs = 0;
  const Status status = runner.Run(inputs, outputs);
  EXPECT_EQ(mallocs.load(), 0);
  EXPECT_THAT(status, IsOk());
}

TEST_F(RealTime, EvenTheFirstRunOfARunnerAllocatesNothingAndTakesNoLock) {
  const Plan plan = Compile(1);
  Runner runner = Must(plan.Bind({inputs[0].shape()}));
  ASSERT_GT(std::min(mallocs.exchange(0), locks.exchange(0)), 0) << "the counting does not work";
  const Status status = runner.Run(inputs, outputs);
  EXPECT_EQ(std::pair(mallocs.load(), locks.load()), std::pair(0, 0));
  EXPECT_THAT(status, IsOk());
  EXPECT_TRUE(Close(outputs[0], Must(plan.Run(inputs))[0]));
}

// An LSTM, a GRU and a dense layer, with their states in one tensor as PyTorch exports them.
TEST_F(RealTime, AStreamThatCarriesItsStateAllocatesNothingAndTakesNoLock) {
  constexpr int64_t kHidden = 64;
  const Output frames = Placeholder(graph, "frames", kFloat32, {kAny, 1, kHidden});
  const Output before = Placeholder(graph, "state", kFloat32, {3, 1, kHidden});
  const std::vector<Output> state = Unstack(before, 3);
  const auto weights = [&](int64_t gates) {
    return Const(graph, RandomFloats({gates * kHidden, kHidden})) / 8;
  };
  const auto dense = [&](const Output& input, int64_t gates) {
    return BatchMatMul(input, weights(gates), {.transpose_b = true}) +
           RandomFloats({gates * kHidden});
  };
  const std::vector<Output> lstm = Recurrence(
      Cell::kLstm,
      {.gates = dense(frames, 4), .weights = weights(4), .state = state[0], .own = state[1]});
  const std::vector<Output> gru = Recurrence(
      Cell::kGru,
      {.gates = dense(lstm[0], 3), .weights = weights(2), .state = state[2], .own = weights(1)});
  const Output y = Tanh(dense(gru[0], 1)), after = Stack({lstm[1], lstm[2], gru[1]});
  const Session session(graph, {.threads = 1});

  constexpr int64_t kFrames = 5;
  const Tensor all = RandomFloats({kFrames, 1, kHidden});
  const Tensor at_once = Must(
      session.Run({{frames, all}, {before, Tensor::Zeros(kFloat32, before.shape())}}, {after}))[0];
  outputs = {Tensor::Zeros(kFloat32, {1, 1, kHidden})};
  StatefulRunner runner =
      Must(StatefulRunner::Create(session, {{frames}, {y}}, {.carried = {{{after, before}}}}));
  ASSERT_THAT(runner.Bind({outputs[0].shape()}), IsOk());
  mallocs = locks = 0;
  bool ok = true;
  for (int64_t i = 0; i < kFrames; ++i) {
    inputs[0] =
        Tensor::Borrow(static_cast<const float*>(all.data()) + i * kHidden, {1, 1, kHidden});
    ok &= runner.Run(inputs, outputs).ok();
  }
  EXPECT_EQ(std::pair(mallocs.load(), locks.load()), std::pair(0, 0));
  EXPECT_TRUE(ok);
  EXPECT_TRUE(Close(Must(runner.GetState())[0], at_once));
}

// Bind allocates, so this shows that there is none either.
TEST_F(RealTime, DecodingAllocatesNothingAfterItsFirstToken) {
  for (const Spelling spelling : {Spelling::kPlain, Spelling::kFused}) {
    Generator generator =
        Must(Generator::Create(LoadDecoder(spelling), {.session = {.threads = 2}}));
    std::vector<int> counts;
    counts.reserve(400);
    const auto count = [&](int64_t) { return counts.push_back(mallocs), true; };
    const GenerateOptions options = {
        .max_tokens = 400, .temperature = 1, .top_k = 20, .top_p = 0.9F, .on_token = count};
    ASSERT_THAT(generator.Generate(std::vector<int64_t>(40, 1), options), IsOk());
    EXPECT_EQ(counts.back(), counts.front());
  }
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
