#ifndef WEIR_OPS_TUNE_TUNER_H_
#define WEIR_OPS_TUNE_TUNER_H_

#include <cstddef>
#include <filesystem>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "weir/core/disk_cache.h"
#include "weir/ops/tune/candidate_set.h"
#include "weir/ops/tune/database.h"

namespace weir::tune {

// What Tuning::kMeasure times: the rule's choice and 16 others. Those are the predictor's best. If
// it is null they are the device's next candidates, and then a spread over the settings.
std::vector<Choice> Shortlist(const CandidateSet& candidate_set, const Predictor* predictor);

// Chooses among the kernels of one device. Any number of threads may use it at once.
class Tuner {
 public:
  // `device` outlives it. `cache` has a folder for the profiles and one for the winners.
  explicit Tuner(Device& device, const std::filesystem::path& cache = CacheFolder(""));

  const Chip& chip() const { return chip_; }

  // These two fall back on the rule's choice.
  Choice Predict(const CandidateSet& candidate_set);
  Choice Measure(const CandidateSet& candidate_set);

 private:
  Choice Remembered(const std::string& key, absl::FunctionRef<Choice()> choose);
  Choice Race(const CandidateSet& candidate_set, const std::string& key);

  Device& device_;
  const Chip chip_;
  ProfileDatabase profiles_;
  const DiskCache winners_;
  std::mutex mutex_;
  std::unordered_map<std::string, Choice> recent_;  // A network repeats its shapes.
};

// `device`, but with what `amend` makes of its candidates.
std::shared_ptr<Device> Amended(std::shared_ptr<Device> device,
                                std::function<void(const Problem&, Candidates&)> amend);

// `device`, with a tuner's choice before its own candidates.
std::shared_ptr<Device> Tuned(std::shared_ptr<Device> device, Tuning tuning);

}  // namespace weir::tune

#endif  // WEIR_OPS_TUNE_TUNER_H_
