#include "weir/tools/tuning/trial.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <map>
#include <random>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "weir/core/errors.h"
#include "weir/ops/tune/stopwatch.h"

namespace weir::tune {
namespace {

// The kernels take turns, so that one with few settings is seen as often as it can be.
std::vector<Choice> SampleOf(const CandidateSet& candidate_set) {
  std::vector<Choice> all = candidate_set.AllChoices();
  const std::string summary = candidate_set.Summary();
  std::seed_seq seed(summary.begin(), summary.end());
  std::ranges::shuffle(all, std::mt19937(seed));
  std::map<int, int> seen;
  std::multimap<int, Choice> by_turn;
  for (const Choice& choice : all) by_turn.emplace(seen[choice.candidate]++, choice);
  std::vector<Choice> sample;
  for (const auto& [turn, choice] : by_turn) {
    if (sample.size() < Trial::kMostTimings) sample.push_back(choice);
  }
  return sample;
}

// The seconds for each choice, and then those that all of this took.
Result<std::vector<double>> Time(const Subject& subject, std::span<const Choice> choices) {
  // Short runs are the noisiest, and the cheapest to repeat.
  constexpr double kShort = 5e-4;
  const auto start = std::chrono::steady_clock::now();
  WEIR_ASSIGN_OR_RETURN(Stopwatch stopwatch,
                        Stopwatch::For(*subject.device, *subject.candidate_set));
  const bool is_short = stopwatch.Time({{Choice()}}, 1)[0] < kShort;
  std::vector<double> seconds = stopwatch.Time(choices, is_short ? 4 : 2);
  seconds.push_back(
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  return seconds;
}

std::vector<double> Numbers(std::string_view text) {
  std::vector<double> numbers;
  for (const std::string_view word : absl::StrSplit(text, ' ')) {
    if (!absl::SimpleAtod(word, &numbers.emplace_back())) return {};
  }
  return numbers;
}

}  // namespace

Result<Trial> Trial::Run(const Subject& subject, const DiskCache& kept) {
  const CandidateSet& candidate_set = *subject.candidate_set;
  const std::vector<Choice> choices = SampleOf(candidate_set);
  std::string key = candidate_set.Key();
  for (const Choice& choice : choices) absl::StrAppend(&key, candidate_set.NameOf(choice), "\n");

  std::vector<double> seconds = Numbers(kept.Read(key).value_or(""));
  if (seconds.size() != choices.size() + 1) {
    WEIR_ASSIGN_OR_RETURN(seconds, Time(subject, choices));
    const std::string text = absl::StrJoin(seconds, " ");
    WEIR_RETURN_IF_ERROR(kept.Write(key, text));
    seconds = Numbers(text);  // Rounded, as a later call will find them.
  }
  Trial trial{.workload = candidate_set.workload(), .spent = seconds.back()};
  for (size_t i = 0; i < choices.size(); ++i) {
    if (std::isfinite(seconds[i])) {
      trial.timings.push_back(
          {&candidate_set.SpaceOf(choices[i]), *choices[i].setting, seconds[i]});
    }
  }
  return trial;
}

}  // namespace weir::tune
