// Optimisers, with PyTorch's formulas. Their state is in variables, so checkpoints have it.
//
// A float16 or bfloat16 weight is the rounded copy of a float32 variable,
// "master_weights/<weight>", which keeps the updates that are too small to change it.

#ifndef WEIR_NN_OPTIMIZERS_H_
#define WEIR_NN_OPTIMIZERS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "weir/nn/schedules.h"

namespace weir {
namespace [[gnu::visibility("default")]] nn {

struct Sgd {
  Schedule rate = 0.01;
  double momentum = 0;
  double weight_decay = 0;  // Adds this times the weight to its gradient.
  bool nesterov = false;
};

struct Adam {
  Schedule rate = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;  // Adds this times the weight to its gradient.
};

struct AdamW {
  Schedule rate = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay =
      0.01;  // Shrinks the weight by this times the rate, apart from its gradient.
};

using Optimizer = std::variant<Sgd, Adam, AdamW>;

struct StepOptions {
  // Clamps each element of each gradient to [-clip_value, clip_value].
  std::optional<double> clip_value;
  // Then scales all the gradients alike, so that their joint L2 norm is at most this.
  std::optional<double> clip_norm;
  // Of the step's node. The state is in "name/step", "name/<variable>/m" and so on.
  std::string name = "optimizer";
  // Only one run in this many updates the weights, with the mean of those runs' gradients.
  int64_t accumulate = 1;
  std::vector<std::string> recompute;  // For Minimize. See GradientOptions.
};

// A TrainingStep that updates the trainable variables on which `loss` depends. Run it as a target.
Output Minimize(const Output& loss, const Optimizer& optimizer, const StepOptions& options = {});

// Likewise for just these variables, on each of which the loss must depend.
Output Minimize(const Output& loss, const std::vector<Output>& variables,
                const Optimizer& optimizer, const StepOptions& options = {});

// Likewise with a gradient of your own for each variable.
Output ApplyGradients(const std::vector<Output>& gradients, const std::vector<Output>& variables,
                      const Optimizer& optimizer, const StepOptions& options = {});

}  // namespace nn
}  // namespace weir

#endif  // WEIR_NN_OPTIMIZERS_H_
