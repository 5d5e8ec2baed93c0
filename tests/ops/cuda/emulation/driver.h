#ifndef WEIR_TESTS_OPS_CUDA_EMULATION_DRIVER_H_
#define WEIR_TESTS_OPS_CUDA_EMULATION_DRIVER_H_

#include <functional>
#include <memory>

#include "weir/ops/cuda/driver.h"

namespace weir::cuda {

// What an emulated GPU's streams have been asked to do.
struct Tally {
  int launches = 0;  // Of kernels, whether to run or to be recorded.
  int recordings = 0;
  int replays = 0;
  int waits = 0;
  int staged_copies = 0;    // From or to host memory that is not pinned.
  int delayed_uploads = 0;  // Those that were queued behind a kernel or another stream.
};

// A GPU that is not there. It builds Weir's kernel sources with the host's compiler and runs them
// on the host, and it is strict where a real one would often let a mistake pass:
//
// - A stream does nothing until it is waited for, or a stream that follows it is. Whatever it has
//   left when it is destroyed is never done.
// - Its memory starts as NaNs, ends at a guard page, and faults if the host touches it.
// - An address of the host or of another GPU, given to a kernel or as the device's side of a copy,
//   is an error.
// - A misaligned access traps.
class EmulatedGpu : public Driver {
 public:
  virtual Tally TakeTally() = 0;  // Since the last call.

  // Has that many recordings fail, as when another thread waits for the whole device.
  virtual void SpoilRecordings(int count) = 0;

  // The emulated GPU that is current in this thread, or -1.
  virtual int CurrentGpu() const = 0;
};

std::shared_ptr<EmulatedGpu> NewEmulatedDriver(int index = 0);

// Queues code that stands in for a kernel, and so may touch the device's memory.
Status EnqueueStandIn(Stream& emulated, std::function<Status()> work);

}  // namespace weir::cuda

#endif  // WEIR_TESTS_OPS_CUDA_EMULATION_DRIVER_H_
