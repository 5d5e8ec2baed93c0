#include "weir/tools/tuning/assessment.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <map>

#include "absl/strings/str_format.h"
#include "weir/core/errors.h"
#include "weir/ops/tune/stopwatch.h"
#include "weir/ops/tune/tuner.h"

namespace weir::tune {
namespace {

std::optional<Choice> LibraryOn(const CandidateSet& candidate_set) {
  for (int i = 0; i < std::ssize(candidate_set.offered()); ++i) {
    if (candidate_set.offered()[i].variants && candidate_set.SpaceOf({i}).is_library)
      return Choice{i, Setting()};
  }
  return std::nullopt;
}

// Times every choice, and then its leaders as Tuning::kMeasure would.
Choice Search(const CandidateSet& candidate_set, const Predictor& predictor, Stopwatch& stopwatch,
              Assessment& found) {
  constexpr size_t kLeaders = 16;
  const std::vector<Choice> all = candidate_set.AllChoices();
  const std::vector<double> seconds = stopwatch.Time(all, 2);
  for (const auto& [choice, log_gflops] : predictor.Best(candidate_set, all.size())) {
    const double time = seconds[std::ranges::find(all, choice) - all.begin()];
    if (std::isfinite(time))
      found.gflops.push_back(
          {std::exp(log_gflops), 2e-9 * candidate_set.workload().multiply_adds() / time});
  }
  return stopwatch.Fastest(Leaders(all, seconds, kLeaders));
}

// For about a tenth of a second each.
std::map<Choice, double> TimeAfresh(Stopwatch& stopwatch, std::vector<Choice> choices) {
  std::ranges::sort(choices);
  choices.erase(std::ranges::unique(choices).begin(), choices.end());
  const double rounds = std::clamp(0.05 / stopwatch.Time({{Choice()}}, 1)[0], 5.0, 41.0);
  const std::vector<double> seconds = stopwatch.Time(choices, static_cast<int>(rounds));
  std::map<Choice, double> times;
  for (size_t i = 0; i < choices.size(); ++i) times[choices[i]] = seconds[i];
  return times;
}

template <typename T>
T Median(std::span<const Assessment> assessments, T Assessment::* field) {
  std::vector<T> values;
  for (const Assessment& one : assessments) values.push_back(one.*field);
  std::ranges::sort(values);
  return values[values.size() / 2];
}

}  // namespace

Result<Assessment> Assessment::Of(const Subject& subject, const Predictor& predictor, bool search) {
  const CandidateSet& candidate_set = *subject.candidate_set;
  Assessment found{.workload = candidate_set.workload()};
  const auto start = std::chrono::steady_clock::now();
  const std::vector<Prediction> best = predictor.Best(candidate_set, 1);
  found.seconds_to_predict =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  const Choice predicted =
      best.empty() || !candidate_set.WorthPredicting() ? Choice() : best[0].choice;
  found.prediction = candidate_set.NameOf(predicted);
  found.choices = candidate_set.AllChoices().size();

  WEIR_ASSIGN_OR_RETURN(Stopwatch stopwatch, Stopwatch::For(*subject.device, candidate_set));
  const std::optional<Choice> library = LibraryOn(candidate_set);
  const Choice searched = search ? Search(candidate_set, predictor, stopwatch, found) : predicted;
  const Choice measured =
      search ? stopwatch.Fastest(Shortlist(candidate_set, &predictor)) : predicted;
  std::map<Choice, double> seconds =
      TimeAfresh(stopwatch, {predicted, Choice(), library.value_or(predicted), searched, measured});
  found.predicted = seconds[predicted];
  found.ruled = seconds[Choice()];
  if (library && std::isfinite(seconds[*library])) found.library = seconds[*library];
  if (search) {
    found.measured = seconds[measured];
    found.searched = seconds[searched];
  }
  return found;
}

double GeometricMean(std::span<const Assessment> assessments,
                     absl::FunctionRef<std::optional<double>(const Assessment&)> of) {
  double sum = 0, count = 0;
  for (const Assessment& one : assessments) {
    if (const std::optional<double> value = of(one)) {
      sum += std::log(*value);
      ++count;
    }
  }
  return std::exp(sum / count);
}

std::string Summary(std::span<const Assessment> assessments) {
  std::vector<Assessment> searched;
  std::ranges::copy_if(assessments, std::back_inserter(searched),
                       [](const Assessment& one) { return one.searched.has_value(); });
  if (searched.empty()) return "No shape was searched.\n";
  const auto percent = [&](auto Assessment::* field) {
    return 100 * GeometricMean(searched, [=](const Assessment& one) {
             return *one.searched / *std::optional(one.*field);
           });
  };
  return absl::StrFormat(
      "On %s, with a median of %d choices, this much of the speed of the best:\n"
      "  predict  %5.1f%%  (a median of %.0f us to choose)\n"
      "  measure  %5.1f%%\n"
      "  off      %5.1f%%\n",
      Counted(searched.size(), "shape"), Median(searched, &Assessment::choices),
      percent(&Assessment::predicted), 1e6 * Median(searched, &Assessment::seconds_to_predict),
      percent(&Assessment::measured), percent(&Assessment::ruled));
}

}  // namespace weir::tune
