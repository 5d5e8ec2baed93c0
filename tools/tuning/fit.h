#ifndef WEIR_TOOLS_TUNING_FIT_H_
#define WEIR_TOOLS_TUNING_FIT_H_

#include <span>

#include "weir/ops/tune/profile.h"
#include "weir/tools/tuning/trial.h"

namespace weir::tune {

// Trains a network on at least one trial, each with at least one timing. The profile's candidates
// are those that were timed, and its chip and its command are left empty.
Result<Profile> Fit(std::span<const Trial> trials);

}  // namespace weir::tune

#endif  // WEIR_TOOLS_TUNING_FIT_H_
