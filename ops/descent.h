// The updates that optimisers make in one pass, with TensorFlow's formulas. All but the variables
// and the gradient are scalars. The params of each are a bool: whether it is Nesterov's form.

#ifndef WEIR_OPS_DESCENT_H_
#define WEIR_OPS_DESCENT_H_

#include "weir/graph/output.h"

namespace weir {

// weight -= rate * gradient
Output ApplyGradientDescent(const Input& weight, const Input& rate, const Input& gradient);

// velocity = momentum * velocity + gradient
// weight -= rate * (nesterov ? gradient + momentum * velocity : velocity)
Output ApplyMomentum(const Input& weight, const Input& velocity, const Input& rate,
                     const Input& gradient, const Input& momentum, bool nesterov);

struct AdamScalars {
  Input beta1_power, beta2_power, rate, beta1, beta2, epsilon;
};

// m += (1 - beta1) * (gradient - m)
// v += (1 - beta2) * (gradient² - v)
// weight -= rate * sqrt(1 - beta2_power) / (1 - beta1_power) * m / (sqrt(v) + epsilon)
Output ApplyAdam(const Input& weight, const Input& m, const Input& v, const AdamScalars& scalars,
                 const Input& gradient);

// For the float32 `master` of a 16-bit `weight`: each element that does not round to the weight's
// takes that one's value. Like any write, it builds on all the earlier ones to either variable.
Output RefreshMaster(const Input& master, const Input& weight);

}  // namespace weir

#endif  // WEIR_OPS_DESCENT_H_
