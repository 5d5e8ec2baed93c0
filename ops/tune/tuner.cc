#include "weir/ops/tune/tuner.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "weir/ops/tune/stopwatch.h"
#include "weir/ops/tune/warning.h"

namespace weir::tune {
namespace {

namespace fs = std::filesystem;

constexpr size_t kShortlist = 16;

fs::path Below(const fs::path& cache, std::string_view name) {
  return cache.empty() ? cache : cache / name;
}

// The device's own candidates that have variants, or that are other settings of the first.
std::vector<Choice> RuledChoices(const CandidateSet& candidate_set) {
  std::vector<Choice> choices;
  for (const bool with_variants : {true, false}) {
    for (int i = 0; const Candidate& candidate : candidate_set.offered()) {
      if (with_variants
              ? candidate.variants != nullptr
              : !candidate.variants && candidate.name.starts_with(candidate_set.space().kernel)) {
        choices.push_back({i});
      }
      ++i;
    }
  }
  return choices;
}

std::optional<Choice> Named(const CandidateSet& candidate_set, std::string_view name) {
  for (const std::vector<Choice>& choices :
       {RuledChoices(candidate_set), candidate_set.AllChoices()}) {
    for (const Choice& choice : choices) {
      if (candidate_set.NameOf(choice) == name) return choice;
    }
  }
  return std::nullopt;
}

class AmendedDevice final : public Device {
 public:
  AmendedDevice(std::shared_ptr<Device> device,
                std::function<void(const Problem&, Candidates&)> amend)
      : device_(std::move(device)), amend_(std::move(amend)) {}

  const std::shared_ptr<Memory>& memory() const override { return device_->memory(); }
  const std::shared_ptr<Memory>& pinned_memory() const override { return device_->pinned_memory(); }
  Chip chip() const override { return device_->chip(); }
  Narrowing NarrowingOf(std::string_view op) const override { return device_->NarrowingOf(op); }
  Result<std::unique_ptr<Queue>> NewQueue() override { return device_->NewQueue(); }
  bool Supports(const Problem& problem) const override { return device_->Supports(problem); }

  Candidates CandidatesFor(const Problem& problem) override {
    Candidates candidates = device_->CandidatesFor(problem);
    amend_(problem, candidates);
    return candidates;
  }

 private:
  const std::shared_ptr<Device> device_;
  const std::function<void(const Problem&, Candidates&)> amend_;
};

}  // namespace

std::vector<Choice> Shortlist(const CandidateSet& candidate_set, const Predictor* predictor) {
  if (predictor != nullptr) {
    std::vector<Choice> choices(1);
    for (const Prediction& best : predictor->Best(candidate_set, kShortlist))
      choices.push_back(best.choice);
    for (const Choice& ruled : RuledChoices(candidate_set)) {
      if (ruled != Choice() && !candidate_set.offered()[ruled.candidate].variants)
        choices.push_back(ruled);
    }
    return choices;
  }
  std::vector<Choice> choices = RuledChoices(candidate_set);
  choices.resize(std::min(choices.size(), kShortlist + 1));
  std::ranges::sample(candidate_set.AllChoices(), std::back_inserter(choices),
                      static_cast<int64_t>(kShortlist + 1 - choices.size()), std::minstd_rand());
  return choices;
}

Tuner::Tuner(Device& device, const fs::path& cache)
    : device_(device),
      chip_(device.chip()),
      profiles_(chip_.architecture, Below(cache, kProfileFolder)),
      winners_(Below(cache, "winners")) {}

Choice Tuner::Remembered(const std::string& key, absl::FunctionRef<Choice()> choose) {
  constexpr size_t kMostRemembered = 128;
  {
    const std::scoped_lock lock(mutex_);
    if (const auto found = recent_.find(key); found != recent_.end()) return found->second;
  }
  const Choice choice = choose();
  const std::scoped_lock lock(mutex_);
  if (recent_.size() == kMostRemembered) recent_.clear();
  return recent_.try_emplace(key, choice).first->second;
}

Choice Tuner::Predict(const CandidateSet& candidate_set) {
  const Predictor* predictor = profiles_.For(candidate_set);
  if (predictor == nullptr || !candidate_set.WorthPredicting()) return {};
  return Remembered(candidate_set.Summary(), [&] {
    const std::vector<Prediction> best = predictor->Best(candidate_set, 1);
    return best.empty() ? Choice() : best[0].choice;
  });
}

Choice Tuner::Measure(const CandidateSet& candidate_set) {
  const std::string key = candidate_set.Key();
  return Remembered(key, [&] { return Race(candidate_set, key); });
}

Choice Tuner::Race(const CandidateSet& candidate_set, const std::string& key) {
  // Two races at once would slow each other, and the second may find the first's winner.
  static std::mutex one_at_a_time;
  const std::scoped_lock lock(one_at_a_time);
  if (const std::optional<std::string> name = winners_.Read(key)) {
    if (const std::optional<Choice> kept = Named(candidate_set, *name)) return *kept;
  }
  Result<Stopwatch> stopwatch = Stopwatch::For(device_, candidate_set);
  if (!stopwatch.ok()) return {};  // If the rule's choice cannot run, Bind will say why.
  const Choice winner = stopwatch->Fastest(Shortlist(candidate_set, profiles_.For(candidate_set)));
  if (stopwatch->starved()) return winner;  // With more memory, another might have won.
  if (const Status kept = winners_.Write(key, candidate_set.NameOf(winner)); !kept.ok()) {
    WarnOnce(
        absl::StrCat("the fastest kernels will be measured again next time: ", kept.message()));
  }
  return winner;
}

std::shared_ptr<Device> Amended(std::shared_ptr<Device> device,
                                std::function<void(const Problem&, Candidates&)> amend) {
  return std::make_shared<AmendedDevice>(std::move(device), std::move(amend));
}

std::shared_ptr<Device> Tuned(std::shared_ptr<Device> device, Tuning tuning) {
  if (tuning == Tuning::kOff) return device;
  auto tuner = std::make_shared<Tuner>(*device);
  return Amended(std::move(device), [tuner, tuning](const Problem& problem, Candidates& offered) {
    const std::optional<CandidateSet> candidate_set =
        CandidateSet::Of(tuner->chip(), problem, offered);
    if (!candidate_set || !candidate_set->WorthTuning()) return;
    const Choice choice = tuning == Tuning::kMeasure ? tuner->Measure(*candidate_set)
                                                     : tuner->Predict(*candidate_set);
    if (choice != Choice()) offered.insert(offered.begin(), candidate_set->CandidateOf(choice));
  });
}

}  // namespace weir::tune
