#ifndef WEIR_OPS_TUNE_TIMING_HARNESS_H_
#define WEIR_OPS_TUNE_TIMING_HARNESS_H_

#include <cstddef>
#include <memory>
#include <vector>

#include "weir/core/device.h"
#include "weir/core/os/thread_pool.h"

namespace weir::tune {

// Runs a problem's kernels on random inputs, in the state that a network would leave: each thread
// has just written its share of the inputs, and the weights are in no cache.
class TimingHarness {
 public:
  // A kernel with all that is its own.
  struct Mounted {
    std::unique_ptr<Kernel> kernel;
    std::unique_ptr<KernelState> state;
    std::vector<std::shared_ptr<const Tensor>> constants;  // For each input that it reads.
    std::vector<std::shared_ptr<const Tensor>> weights;    // The forms that it holds or reads.
  };

  // Both outlive it. The problem has one output, and all that is not constant is float32.
  static Result<TimingHarness> For(Device& device, const Problem& problem);

  Result<Mounted> Mount(const Candidate& candidate);

  // The seconds of one run. Every run has the same inputs.
  Result<double> Time(const Mounted& mounted);

  // That of the last run, on the host. The next run may overwrite it.
  Tensor Output() const { return queue_ ? output_.CopyToHost() : output_; }

 private:
  TimingHarness(Device& device, const Problem& problem) : device_(device), problem_(problem) {}

  Status Allocate();
  Status Fill(void* to, size_t bytes);
  Status Evict(const Mounted& mounted);

  Device& device_;
  const Problem& problem_;
  std::shared_ptr<ThreadPool> pool_;
  std::unique_ptr<Queue> queue_;
  Tensor noise_;  // What is repeated to fill a buffer.
  std::vector<Tensor> inputs_;
  Tensor output_;
  Tensor scratch_;
  Tensor ballast_;  // What a device copies to empty its cache.
};

}  // namespace weir::tune

#endif  // WEIR_OPS_TUNE_TIMING_HARNESS_H_
