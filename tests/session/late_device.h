#ifndef WEIR_TESTS_SESSION_LATE_DEVICE_H_
#define WEIR_TESTS_SESSION_LATE_DEVICE_H_

#include <memory>

#include "weir/session/runtime/backend.h"

namespace weir {

struct LateDeviceLog {
  int kernels_queued = 0;
  int replays = 0;
  int live_allocations = 0;
};

// The library's backend, with a stand-in for the GPU that has every CPU kernel but Tanh.
//
// The host faults if it touches that device's memory, the device faults if it is given the host's,
// and queued work is done only when somebody waits for it. So a missing copy or wait fails a test.
Backend BackendWithLateDevice(const std::shared_ptr<LateDeviceLog>& log);

}  // namespace weir

#endif  // WEIR_TESTS_SESSION_LATE_DEVICE_H_
