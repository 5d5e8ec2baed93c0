#include "weir/nn/schedules.h"

#include <numbers>

#include "weir/core/errors.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/logic.h"
#include "weir/ops/math.h"
#include "weir/ops/reshape.h"

namespace weir::nn {
namespace {

// How many times `steps` have passed.
Output Progress(const Output& step, int64_t steps) {
  if (steps > 0) return step / steps;
  return Output(InvalidArgument("a schedule needs at least 1 step, not ", steps));
}

}  // namespace

Schedule::Schedule(double rate)
    : rate_([rate](const Output& step) { return Const(GraphOf(step), Tensor::Scalar(rate)); }) {}

Schedule::Schedule(Output rate) : rate_([rate = std::move(rate)](const Output&) { return rate; }) {}

Output Schedule::operator()(const Output& step) const {
  if (rate_ == nullptr) return Output(InvalidArgument("the schedule's function is null"));
  return step.ok() ? Cast(EnsureShape(rate_(step), {}), kFloat64) : step;
}

Schedule ExponentialDecay(double rate, double factor, int64_t steps) {
  return Schedule([=](const Output& step) { return Pow(factor, Progress(step, steps)) * rate; });
}

Schedule StepDecay(double rate, double factor, std::vector<int64_t> milestones) {
  return Schedule([=, milestones = std::move(milestones)](const Output& step) {
    Output now = Schedule(rate)(step);
    for (const int64_t milestone : milestones)
      now = Select(Less(step, milestone), now, now * factor);
    return now;
  });
}

Schedule CosineDecay(double rate, int64_t steps, double final_rate) {
  return Schedule([=](const Output& step) {
    const Output cosine = Cos(Minimum(Progress(step, steps), 1) * std::numbers::pi);
    return (cosine + 1) * ((rate - final_rate) / 2) + final_rate;
  });
}

Schedule Warmup(int64_t steps, Schedule after) {
  if (steps == 0) return after;
  return Schedule([=, after = std::move(after)](const Output& step) {
    return Minimum(Progress(step + 1, steps), 1) * after(Maximum(step - steps, 0));
  });
}

}  // namespace weir::nn
