// A step that several processes take together, each on its own copy of the weights.

#ifndef WEIR_NN_CONSENSUS_H_
#define WEIR_NN_CONSENSUS_H_

#include <functional>
#include <vector>

#include "weir/nn/optimizers.h"

namespace weir::nn {

// Given the same gradients, a step's arithmetic gives the same bits on any processor and with any
// number of threads, but for a few scalars: those that come from a long sum, from the maths library
// or from a feed. Each of these functions takes such float64 scalars and gives the ones to use.
struct Consensus {
  // `count` is the int64 number of steps that have been taken.
  std::function<std::vector<Output>(const Output& count, const std::vector<Output>& rates)>
      on_rates = [](const Output&, const std::vector<Output>& rates) { return rates; };
  std::function<Output(const Output& factor)> on_clipping = std::identity();
};

Output ApplyGradientsWith(const Consensus& consensus, const std::vector<Output>& gradients,
                          const std::vector<Output>& variables, const Optimizer& optimizer,
                          const StepOptions& options);

}  // namespace weir::nn

#endif  // WEIR_NN_CONSENSUS_H_
