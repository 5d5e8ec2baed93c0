#ifndef WEIR_TOOLS_TUNING_RANDOM_WORKLOAD_H_
#define WEIR_TOOLS_TUNING_RANDOM_WORKLOAD_H_

#include <cstdint>

#include "weir/ops/tune/workload.h"

namespace weir::tune {

// The multiply-adds of about a millisecond.
double TypicalWork(DeviceType device, int threads);

// Workload `number` of a fixed, endless sequence of shapes such as networks have, in which the
// kinds take turns. Few are much larger than `typical_work`. Most are on `most_threads`.
Workload RandomWorkload(int64_t number, double typical_work, int most_threads);

}  // namespace weir::tune

#endif  // WEIR_TOOLS_TUNING_RANDOM_WORKLOAD_H_
