#ifndef WEIR_NN_SCHEDULES_H_
#define WEIR_NN_SCHEDULES_H_

#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "weir/graph/output.h"

namespace weir {
namespace [[gnu::visibility("default")]] nn {

// A learning rate: a number, a scalar that you feed or compute, or a function of the step.
class Schedule {
 public:
  using Function = std::function<Output(const Output& step)>;

  Schedule(double rate);
  Schedule(Output rate);
  explicit Schedule(Function rate) : rate_(std::move(rate)) {}

  // `step` is a float64 scalar that counts from 0, and so is the result.
  Output operator()(const Output& step) const;

 private:
  Function rate_;
};

// rate * factor ^ (step / steps)
Schedule ExponentialDecay(double rate, double factor, int64_t steps);

// `rate`, multiplied by `factor` from each of these steps on.
Schedule StepDecay(double rate, double factor, std::vector<int64_t> milestones);

// From `rate` down to `final_rate` along half a cosine, and then level.
Schedule CosineDecay(double rate, int64_t steps, double final_rate = 0);

// Rises evenly to the start of `after` over `steps`, and then follows it from its step 0.
Schedule Warmup(int64_t steps, Schedule after);

}  // namespace nn
}  // namespace weir

#endif  // WEIR_NN_SCHEDULES_H_
