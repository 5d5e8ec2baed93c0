#ifndef WEIR_TOOLS_TUNING_TRAINING_H_
#define WEIR_TOOLS_TUNING_TRAINING_H_

#include <filesystem>
#include <functional>
#include <iosfwd>
#include <memory>
#include <string>

#include "weir/core/device.h"

namespace weir::tune {

struct Training {
  // Times random workloads, fits a profile of each kind and saves it, and then judges the profiles
  // on other workloads. The trials that `cache` has from an earlier call count towards the time.
  Status Run(std::ostream& out) const;

  // An untuned device with that many threads, which is at most `threads`.
  std::function<Result<std::shared_ptr<Device>>(int threads)> open;
  int threads = 1;
  double typical_work = 0;  // For RandomWorkload.
  double seconds = 0;
  std::filesystem::path cache;
  std::string command;  // For the profiles to record.
};

}  // namespace weir::tune

#endif  // WEIR_TOOLS_TUNING_TRAINING_H_
