#ifndef WEIR_OPS_TUNE_FEATURES_H_
#define WEIR_OPS_TUNE_FEATURES_H_

#include <span>
#include <string_view>

#include "weir/ops/tune/workload.h"

namespace weir::tune {

// A number that describes a workload to the network. Profiles refer to it by its name, so its
// meaning never changes.
struct Feature {
  std::string_view name;
  float (*of)(const Workload& workload);
};

std::span<const Feature> Features();

}  // namespace weir::tune

#endif  // WEIR_OPS_TUNE_FEATURES_H_
