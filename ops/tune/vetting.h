// A library's kernel is trusted because it has been checked, and chosen because it has been timed.

#ifndef WEIR_OPS_TUNE_VETTING_H_
#define WEIR_OPS_TUNE_VETTING_H_

#include <memory>

#include "weir/core/device.h"

namespace weir::tune {

// `device`, but with the fastest right candidate first wherever a library offers one, and with none
// of the libraries' others. `judge` is a CPU, which computes the right answers. The winners are
// kept on disk. Under Tuning::kOff nothing is tried, and so no library is used.
std::shared_ptr<Device> Vetted(std::shared_ptr<Device> device, std::shared_ptr<Device> judge,
                               Precision precision, Tuning tuning);

}  // namespace weir::tune

#endif  // WEIR_OPS_TUNE_VETTING_H_
