// The losses, schedules and optimisers of weir.nn.

#include "weir/python/bindings/calls.h"
#include "weir/python/bindings/parts.h"

namespace weir::python {
namespace {

using nn::Schedule;

// A learning rate: a number, a scalar of the graph, or a function of the step.
using Rate = std::variant<double, Output, Schedule::Function>;

Schedule ScheduleOf(const Rate& rate) {
  return std::visit([](const auto& given) { return Schedule(given); }, rate);
}

void DefineLosses(nb::module_& module) {
  module.def("softmax_cross_entropy",
             Builder([](const Output& logits, const Output& labels,
                        std::optional<int64_t> ignored_label, double smoothing) {
               return nn::SoftmaxCrossEntropy(logits, labels, {ignored_label, smoothing});
             }),
             "logits"_a, "labels"_a, nb::kw_only(), "ignored_label"_a = nb::none(),
             "smoothing"_a = 0.0,
             "The mean loss. The classes are the last axis, and the labels are integers or "
             "probabilities.");
  module.def("accuracy", Builder(nn::Accuracy), "logits"_a, "labels"_a,
             "The share of the rows whose greatest logit is that of their label.");
  module.def("sigmoid_cross_entropy", Builder(nn::SigmoidCrossEntropy), "logits"_a,
             "probabilities"_a, "The mean loss of independent choices.");
  module.def("mean_squared_error", Builder(nn::MeanSquaredError), "predictions"_a, "targets"_a,
             "The two have one shape.");
  module.def("mean_absolute_error", Builder(nn::MeanAbsoluteError), "predictions"_a, "targets"_a,
             "The two have one shape.");
  module.def("huber", Builder(nn::Huber), "predictions"_a, "targets"_a, "delta"_a = 1.0,
             "Half the square of an error up to `delta`, and linear beyond it.");
}

void DefineSchedules(nb::module_& module) {
  using Function = Schedule::Function;
  module.def(
      "exponential_decay",
      [](double rate, double factor, int64_t steps) -> Function {
        return nn::ExponentialDecay(rate, factor, steps);
      },
      "rate"_a, "factor"_a, "steps"_a, "rate * factor ** (step / steps)");
  module.def(
      "step_decay",
      [](double rate, double factor, const std::vector<int64_t>& milestones) -> Function {
        return nn::StepDecay(rate, factor, milestones);
      },
      "rate"_a, "factor"_a, "milestones"_a,
      "`rate`, multiplied by `factor` from each of these steps on.");
  module.def(
      "cosine_decay",
      [](double rate, int64_t steps, double final_rate) -> Function {
        return nn::CosineDecay(rate, steps, final_rate);
      },
      "rate"_a, "steps"_a, "final_rate"_a = 0.0, "Falls along half a cosine, and is then level.");
  module.def(
      "warmup",
      [](int64_t steps, const Rate& after) -> Function {
        return nn::Warmup(steps, ScheduleOf(after));
      },
      "steps"_a, "after"_a, "Rises evenly to the start of `after`, and then follows it.");
}

template <typename T>
void DefineAdam(nb::module_& module, const char* name, const char* doc) {
  const T usual;
  nb::class_<T>(module, name, doc)
      .def(
          "__init__",
          [](T* self, const Rate& rate, double beta1, double beta2, double epsilon,
             double weight_decay) {
            new (self) T{ScheduleOf(rate), beta1, beta2, epsilon, weight_decay};
          },
          "rate"_a = 0.001, nb::kw_only(), "beta1"_a = usual.beta1, "beta2"_a = usual.beta2,
          "epsilon"_a = usual.epsilon, "weight_decay"_a = usual.weight_decay);
}

void DefineOptimizers(nb::module_& module) {
  nb::class_<nn::Sgd>(module, "Sgd",
                      "Gradient descent. A rate is a number, an Output, or a function of the step.")
      .def(
          "__init__",
          [](nn::Sgd* self, const Rate& rate, double momentum, double weight_decay, bool nesterov) {
            new (self) nn::Sgd{ScheduleOf(rate), momentum, weight_decay, nesterov};
          },
          "rate"_a = 0.01, nb::kw_only(), "momentum"_a = 0.0, "weight_decay"_a = 0.0,
          "nesterov"_a = false);
  DefineAdam<nn::Adam>(module, "Adam", "Adam, whose weight decay is added to the gradient.");
  DefineAdam<nn::AdamW>(module, "AdamW",
                        "Adam, with a weight decay that is apart from the gradient.");

  using Limit = std::optional<double>;
  const nn::StepOptions usual;
  module.def(
      "minimize",
      Builder([](const Output& loss, const nn::Optimizer& optimizer,
                 const std::optional<std::vector<Output>>& variables, Limit clip_value,
                 Limit clip_norm, const std::string& name, int64_t accumulate,
                 const std::vector<std::string>& recompute) {
        const nn::StepOptions options = {clip_value, clip_norm, name, accumulate, recompute};
        return variables ? nn::Minimize(loss, *variables, optimizer, options)
                         : nn::Minimize(loss, optimizer, options);
      }),
      "loss"_a, "optimizer"_a, nb::kw_only(), "variables"_a = nb::none(),
      "clip_value"_a = nb::none(), "clip_norm"_a = nb::none(), "name"_a = usual.name,
      "accumulate"_a = usual.accumulate, "recompute"_a = nb::tuple(),
      "A training step, to run as a target. By default it updates each trainable variable on which "
      "the "
      "loss depends. Only one run in `accumulate` does, with the mean of those runs' gradients.");
  module.def("apply_gradients",
             Builder([](const std::vector<Output>& gradients, const std::vector<Output>& variables,
                        const nn::Optimizer& optimizer, Limit clip_value, Limit clip_norm,
                        const std::string& name, int64_t accumulate) {
               return nn::ApplyGradients(gradients, variables, optimizer,
                                         {clip_value, clip_norm, name, accumulate});
             }),
             "gradients"_a, "variables"_a, "optimizer"_a, nb::kw_only(),
             "clip_value"_a = nb::none(), "clip_norm"_a = nb::none(), "name"_a = usual.name,
             "accumulate"_a = usual.accumulate,
             "As `minimize`, with a gradient of your own for each variable.");
}

}  // namespace

void DefineTraining(nb::module_& module) {
  DefineLosses(module);
  DefineSchedules(module);
  DefineOptimizers(module);
}

}  // namespace weir::python
