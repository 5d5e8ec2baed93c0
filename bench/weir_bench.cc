// Times each case through Plan::Run and through Session::Run, and a memcpy to compare with.

#include <benchmark/benchmark.h>

#include <cstring>
#include <string>
#include <vector>

#include "weir/bench/cases.h"
#include "weir/weir.h"

namespace weir::bench {
namespace {

// `run` returns the fetches, which are checked before they are timed.
template <typename Run>
void Time(benchmark::State& state, const Case& c, const Run& run) {
  if (const Result<std::vector<Tensor>> results = run(); !results.ok()) {
    return state.SkipWithError(std::string(results.status().message()));
  } else if (!c.IsResult(results->front().data(), results->front().num_bytes())) {
    return state.SkipWithError("the result is wrong");
  }
  for ([[maybe_unused]] auto _ : state) benchmark::DoNotOptimize(run());
}

void TimePlan(benchmark::State& state, const Case& c) {
  const Session session(c.graph, {.threads = Threads()});
  const Result<Plan> plan = session.Compile({.feeds = c.feeds, .fetches = {c.fetch}});
  if (!plan.ok()) return state.SkipWithError(std::string(plan.status().message()));
  Time(state, c, [&] { return plan->Run(c.inputs); });
}

void TimeSession(benchmark::State& state, const Case& c) {
  const Session session(c.graph, {.threads = Threads()});
  std::vector<Feed> feeds;
  feeds.reserve(c.feeds.size());
  for (size_t i = 0; i < c.feeds.size(); ++i) feeds.push_back({c.feeds[i].name(), c.inputs[i]});
  const TensorRefs fetches = {c.fetch.name()};
  Time(state, c, [&] { return session.Run(feeds, fetches); });
}

void TimeMemcpy(benchmark::State& state) {
  const std::vector<char> from(4 << 20, 1);
  std::vector<char> to(from.size());
  for ([[maybe_unused]] auto _ : state) {
    benchmark::DoNotOptimize(std::memcpy(to.data(), from.data(), from.size()));
    benchmark::ClobberMemory();
  }
}

}  // namespace
}  // namespace weir::bench

int main(int argc, char** argv) {
  using namespace weir::bench;
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  for (const Case& c : Cases()) {
    benchmark::RegisterBenchmark("plan/" + c.name, TimePlan, c)->UseRealTime();
    benchmark::RegisterBenchmark("session/" + c.name, TimeSession, c)->UseRealTime();
  }
  benchmark::RegisterBenchmark("memcpy/4MiB", TimeMemcpy)->UseRealTime();
  benchmark::RunSpecifiedBenchmarks();
}
