#include "weir/tools/tuning/training.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <ostream>

#include "absl/strings/str_format.h"
#include "weir/core/errors.h"
#include "weir/core/files/file.h"
#include "weir/ops/tune/database.h"
#include "weir/tools/tuning/assessment.h"
#include "weir/tools/tuning/fit.h"
#include "weir/tools/tuning/random_workload.h"

namespace weir::tune {
namespace {

constexpr double kShareForJudging = 0.1;
constexpr int64_t kFirstHeldOut = int64_t{1} << 40;

// Goes through the random workloads from one of them on.
class Subjects {
 public:
  Subjects(const Training& training, int64_t first) : training_(training), number_(first) {}

  // The next that is worth tuning.
  Result<std::unique_ptr<Subject>> Next() {
    constexpr int kMostInVain = 1000;
    for (int i = 0; i < kMostInVain; ++i) {
      const Workload workload =
          RandomWorkload(number_++, training_.typical_work, training_.threads);
      std::shared_ptr<Device>& device = devices_[workload.threads];
      if (device == nullptr) {
        WEIR_ASSIGN_OR_RETURN(device, training_.open(workload.threads));
      }
      WEIR_ASSIGN_OR_RETURN(Problem problem, ProblemOf(workload));
      auto subject = std::make_unique<Subject>(device, std::move(problem));
      if (subject->candidate_set && subject->candidate_set->WorthTuning()) return subject;
    }
    return Unimplemented("the device has no kernels to tune");
  }

 private:
  const Training& training_;
  int64_t number_;
  std::map<int, std::shared_ptr<Device>> devices_;
};

using Trials = std::map<Kind, std::vector<Trial>>;

Result<Trials> RunTrials(const Training& training, std::ostream& out) {
  constexpr int kReports = 20;
  const DiskCache kept(training.cache / "trials");
  const double seconds = training.seconds * (1 - kShareForJudging);
  Subjects subjects(training, 0);
  Trials trials;
  size_t count = 0;
  for (double spent = 0; spent < seconds || trials.size() < std::size(kKinds);) {
    WEIR_ASSIGN_OR_RETURN(const std::unique_ptr<Subject> subject, subjects.Next());
    WEIR_ASSIGN_OR_RETURN(Trial trial, Trial::Run(*subject, kept));
    const auto reports = [&] {
      return static_cast<int>(std::min(spent / seconds, 1.0) * kReports);
    };
    const int before = reports();
    spent += trial.spent;
    if (!trial.timings.empty()) trials[trial.workload.kind()].push_back(std::move(trial));
    ++count;
    if (reports() == before) continue;
    out << absl::StreamFormat("%3d%%  timed %s\n", 100 * reports() / kReports,
                              Counted(count, "shape"))
        << std::flush;
  }
  return trials;
}

Status Save(const Profile& profile, const std::filesystem::path& path) {
  std::error_code ignored;  // Writing says what is wrong.
  std::filesystem::create_directories(path.parent_path(), ignored);
  const std::string bytes = profile.Serialize();
  return WriteFile(path, {{bytes}}).WithContext(path.string());
}

Result<std::vector<Assessment>> Judge(const Training& training,
                                      const std::map<Kind, Predictor>& predictors) {
  const auto end = std::chrono::steady_clock::now() +
                   std::chrono::duration<double>(training.seconds * kShareForJudging);
  Subjects subjects(training, kFirstHeldOut);
  std::vector<Assessment> assessments;
  do {
    WEIR_ASSIGN_OR_RETURN(const std::unique_ptr<Subject> subject, subjects.Next());
    const Predictor& predictor = predictors.at(subject->candidate_set->workload().kind());
    WEIR_ASSIGN_OR_RETURN(assessments.emplace_back(),
                          Assessment::Of(*subject, predictor, /*search=*/true));
  } while (std::chrono::steady_clock::now() < end);
  return assessments;
}

}  // namespace

Status Training::Run(std::ostream& out) const {
  if (cache.empty()) return NotFound("set WEIR_CACHE_DIR to a folder for the profiles");
  WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<Device> device, open(threads));
  const Chip chip = device->chip();
  out << "Training for " << chip.name << " (" << chip.architecture << ").\n" << std::flush;
  WEIR_ASSIGN_OR_RETURN(const Trials trials, RunTrials(*this, out));

  std::map<Kind, Predictor> predictors;
  for (const auto& [kind, of_kind] : trials) {
    WEIR_ASSIGN_OR_RETURN(Profile profile, Fit(of_kind));
    profile.chip = chip.name;
    profile.command = command;
    const std::filesystem::path path =
        cache / kProfileFolder / ProfileName(chip.architecture, kind);
    WEIR_RETURN_IF_ERROR(Save(profile, path));
    out << "Wrote " << path.string() << ", from " << Counted(of_kind.size(), "shape") << " and "
        << Counted(profile.candidates.size(), "candidate") << ".\n"
        << std::flush;
    predictors.emplace(kind, std::move(profile));
  }
  WEIR_ASSIGN_OR_RETURN(const std::vector<Assessment> held_out, Judge(*this, predictors));
  out << "Held out from training:\n" << Summary(held_out);
  return {};
}

}  // namespace weir::tune
