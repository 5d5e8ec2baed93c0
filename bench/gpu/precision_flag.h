#ifndef WEIR_BENCH_GPU_PRECISION_FLAG_H_
#define WEIR_BENCH_GPU_PRECISION_FLAG_H_

#include "weir/core/device_type.h"
#include "weir/core/status.h"

namespace weir {

// The value of --precision.
Result<Precision> PrecisionFlag();

}  // namespace weir

#endif  // WEIR_BENCH_GPU_PRECISION_FLAG_H_
