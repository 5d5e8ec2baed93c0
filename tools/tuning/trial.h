#ifndef WEIR_TOOLS_TUNING_TRIAL_H_
#define WEIR_TOOLS_TUNING_TRIAL_H_

#include <vector>

#include "weir/core/disk_cache.h"
#include "weir/tools/tuning/subject.h"

namespace weir::tune {

// The times of a random sample of the choices for one workload.
struct Trial {
  static constexpr int kMostTimings = 32;

  struct Timing {
    const SearchSpace* space;
    Setting setting;
    double seconds;
  };

  // The subject has a candidate set. A trial that `kept` has is not run again, and a new one is
  // added to it.
  static Result<Trial> Run(const Subject& subject, const DiskCache& kept);

  Workload workload;
  std::vector<Timing> timings;
  double spent = 0;  // The seconds that it took, whenever that was.
};

}  // namespace weir::tune

#endif  // WEIR_TOOLS_TUNING_TRIAL_H_
