// Random numbers on the GPU against those on the CPU.

#include <set>
#include <thread>
#include <vector>

#include "tests/ops/cuda/gpu_session.h"

namespace weir {
namespace {

TEST_F(GpuSession, StatelessRandomNumbersAreTheCpus) {
  const Output seed = Fed(Tensor::Of<int64_t>({-7, 1LL << 40}, {2}));
  ExpectLikeCpu(
      {StatelessRandomUniform({1027}, seed), StatelessRandomUniform({5}, seed, kFloat64),
       StatelessRandomUniform({3, 3}, seed, kFloat16),
       StatelessRandomUniformInt({30}, seed, -5, 1000),
       StatelessRandomUniformInt({31}, seed, Fed(Tensor::Of<int64_t>({-5}, {})), int64_t{1} << 50)},
      /*tolerance=*/0);
  ExpectLikeCpu({StatelessRandomNormal({1027}, seed)}, 1e-6F);
  EXPECT_THAT(ErrorOf({StatelessRandomUniformInt({3}, seed, Fed(Tensor::Of({4}, {})), 4)}),
              testing::HasSubstr("there is no integer in [4, 4)"));
}

TEST_F(GpuSession, EachReplayContinuesTheCpusStream) {
  const std::vector<Output> draws = {RandomUniform(graph, {301}, {.seed = 1, .seed2 = 2}),
                                     RandomStandardNormal(graph, {30}, {.seed = 3}),
                                     TruncatedNormal(graph, {301}, {.seed = 4})};
  const Session cpu(graph);
  SessionOptions options = kOnlyGpu;
  options.store = VariableStore();
  const Session gpu(graph, options);
  const Session cpu_with_same_store(graph, {.store = options.store});
  for (int run = 0; run < 12; ++run) {
    SCOPED_TRACE(run);
    const std::vector<Tensor> expected = *cpu.Run({}, draws);
    const auto actual = (run == 8 ? cpu_with_same_store : gpu).Run({}, draws);
    ASSERT_TRUE(actual.ok()) << actual.status();
    for (int i = 0; i < 3; ++i) ExpectClose((*actual)[i], expected[i], i == 0 ? 0 : 1e-6F);
  }
}

TEST_F(GpuSession, ConcurrentRunsNeverDrawTheSameNumbers) {
  const Output y = -RandomUniform(graph, {4}, {.seed = 5});
  constexpr int kThreads = 3, kRuns = 6;
  const auto draw_all = [&](const SessionOptions& options) {
    const Plan plan = *Session(graph, options).Compile({.fetches = {y}});
    std::vector<float> drawn(kThreads * kRuns);
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (int i = 0; i < kThreads; ++i) {
      threads.emplace_back([&, i] {
        for (int run = 0; run < kRuns; ++run) {
          drawn[i * kRuns + run] = (*plan.Run({})->front().view<float>())[0];
        }
      });
    }
    threads.clear();
    return std::set(drawn.begin(), drawn.end());
  };
  const std::set<float> expected = draw_all({});
  EXPECT_EQ(expected.size(), kThreads * kRuns);
  EXPECT_EQ(draw_all(kOnlyGpu), expected);
}

}  // namespace
}  // namespace weir
