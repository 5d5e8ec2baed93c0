#ifndef WEIR_OPS_TUNE_TRIAL_H_
#define WEIR_OPS_TUNE_TRIAL_H_

#include <memory>
#include <vector>

#include "weir/core/device.h"

namespace weir::tune {

// Runs the candidates of a device with a queue on one set of random inputs, whose answers it knows.
class Trial {
 public:
  // The answers are those of `judge`, or if that lacks an op those of `own`. The device and the
  // problem outlive it.
  static Result<Trial> For(Device& device, Device& judge, const Problem& problem,
                           const Candidate& own, Precision precision);

  // The seconds of one run, or a kDataLoss error if its results are wrong. One that is far from
  // `to_beat` is timed only roughly.
  Result<double> Time(const Candidate& candidate, double to_beat);

 private:
  // A kernel with all that it is called with.
  struct Call {
    std::unique_ptr<Kernel> kernel;
    std::vector<std::shared_ptr<const Tensor>> constants;
    std::vector<const void*> inputs;
    std::vector<void*> outputs;
    Tensor scratch;
  };

  Trial(Device& device, const Problem& problem) : device_(device), problem_(problem) {}

  Result<std::vector<Tensor>> MakeInputs();
  Status AskJudge(Device& judge, std::vector<Tensor> values);
  Result<Call> Mount(const Candidate& candidate);
  Status Launch(Call& call);
  Result<std::vector<Tensor>> ResultsOf(Call& call);
  Status Check(Call& call);
  Status CheckThatNanPasses(Call& call);
  Result<double> Clock(absl::FunctionRef<Status()> enqueue);

  Device& device_;
  const Problem& problem_;
  std::unique_ptr<Queue> queue_;
  std::vector<Tensor> inputs_;  // But for the constants.
  std::vector<Tensor> outputs_;
  Tensor nans_;  // As large as input 0 and each output.
  std::vector<Tensor> expected_;
  float largest_ = 0;    // Of all that is computed on the way.
  float tolerance_ = 0;  // As a part of that.
};

}  // namespace weir::tune

#endif  // WEIR_OPS_TUNE_TRIAL_H_
