#include "weir/ops/tune/stopwatch.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "weir/core/errors.h"
#include "weir/ops/tune/warning.h"

namespace weir::tune {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();

// Of the largest result. It lets bfloat16's rounding pass, and no wrong sum.
constexpr float kTolerance = 0.03F;

std::vector<size_t> Positions(size_t count) {
  std::vector<size_t> positions(count);
  std::iota(positions.begin(), positions.end(), 0);
  return positions;
}

// Whatever else a machine does only ever adds time.
double MeanOfFasterHalf(std::vector<double>& times) {
  std::ranges::sort(times);
  times.resize((times.size() + 1) / 2);
  return std::reduce(times.begin(), times.end()) / static_cast<double>(times.size());
}

}  // namespace

Result<Stopwatch> Stopwatch::For(Device& device, const CandidateSet& candidate_set) {
  WEIR_ASSIGN_OR_RETURN(TimingHarness harness, TimingHarness::For(device, candidate_set.problem()));
  Stopwatch stopwatch(candidate_set, std::move(harness));
  WEIR_ASSIGN_OR_RETURN(TimingHarness::Mounted ruled,
                        stopwatch.harness_.Mount(candidate_set.CandidateOf({})));
  WEIR_RETURN_IF_ERROR(stopwatch.harness_.Time(ruled).status());
  const Tensor output = stopwatch.harness_.Output();
  WEIR_ASSIGN_OR_RETURN(const TensorView<const float> results, output.view<float>());
  stopwatch.expected_.assign(results.begin(), results.end());
  for (const float result : results) {
    stopwatch.tolerance_ = std::max(stopwatch.tolerance_, kTolerance * std::abs(result));
  }
  stopwatch.mounted_.emplace(Choice(), std::move(ruled));
  return stopwatch;
}

bool Stopwatch::Agrees(const Tensor& output) const {
  if (!output.ok()) return false;
  const auto* results = static_cast<const float*>(output.data());
  int wrong = 0;
#pragma omp simd reduction(| : wrong)
  for (size_t i = 0; i < expected_.size(); ++i) {
    // Weights that are not finite give such results in any kernel.
    const bool finite = std::abs(expected_[i]) < std::numeric_limits<float>::infinity();
    wrong |= finite & !(std::abs(results[i] - expected_[i]) <= tolerance_);
  }
  return wrong == 0;
}

double Stopwatch::TimeOnce(const Choice& choice) {
  const auto [entry, is_new] = mounted_.try_emplace(choice);
  std::optional<TimingHarness::Mounted>& mounted = entry->second;
  if (is_new) {
    Result<TimingHarness::Mounted> made = harness_.Mount(candidate_set_.CandidateOf(choice));
    starved_ |= IsTemporary(made.status());
    if (made.ok()) mounted = *std::move(made);
  }
  if (!mounted) return kNever;
  const Result<double> seconds = harness_.Time(*mounted);
  if (seconds.ok() && (!is_new || Agrees(harness_.Output()))) return *seconds;
  WarnOnce(absl::StrCat(candidate_set_.NameOf(choice), " is not used for ",
                        candidate_set_.workload().Sizes(), ": ",
                        seconds.ok() ? "its results are wrong" : seconds.status().message()));
  mounted.reset();
  return kNever;
}

std::vector<double> Stopwatch::Time(std::span<const Choice> choices, int rounds) {
  std::vector<std::vector<double>> times(choices.size());
  std::vector<size_t> order = Positions(choices.size());
  for (int round = 0; round < rounds; ++round) {
    std::ranges::shuffle(order, random_);
    for (const size_t i : order) times[i].push_back(TimeOnce(choices[i]));
  }
  std::vector<double> seconds(choices.size());
  for (const size_t i : order)
    seconds[i] = mounted_[choices[i]] ? MeanOfFasterHalf(times[i]) : kNever;
  return seconds;
}

Choice Stopwatch::Fastest(std::vector<Choice> choices) {
  struct Heat {
    int rounds;
    size_t survivors;
  };
  for (const auto [rounds, survivors] : {Heat{3, 6}, Heat{5, 3}, Heat{9, 1}}) {
    choices = Leaders(choices, Time(choices, rounds), survivors);
    if (choices.size() <= 1) break;
  }
  return choices.empty() ? Choice() : choices[0];
}

std::vector<Choice> Leaders(std::span<const Choice> choices, std::span<const double> seconds,
                            size_t count) {
  std::vector<size_t> order = Positions(choices.size());
  std::ranges::stable_sort(order, {}, [&](size_t i) { return seconds[i]; });
  std::vector<Choice> leaders;
  for (const size_t i : order) {
    if (leaders.size() < count && seconds[i] != kNever) leaders.push_back(choices[i]);
  }
  return leaders;
}

}  // namespace weir::tune
