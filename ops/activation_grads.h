// The gradients of activations, with the names and the order of arguments of TensorFlow's ops. All
// the arguments have one shape.

#ifndef WEIR_OPS_ACTIVATION_GRADS_H_
#define WEIR_OPS_ACTIVATION_GRADS_H_

#include "weir/graph/attrs.h"
#include "weir/ops/elementwise.h"

namespace weir {

// These two give the same for the activation's result as for `x`.
Output ReluGrad(const Output& dy, const Output& x);
Output Relu6Grad(const Output& dy, const Output& x);

Output LeakyReluGrad(const Output& dy, const Output& x, const LeakyReluOptions& options);
Output SoftplusGrad(const Output& dy, const Output& x);
Output SoftsignGrad(const Output& dy, const Output& x);
Output EluGrad(const Output& dy, const Output& y);
Output SeluGrad(const Output& dy, const Output& y);

Output ReciprocalGrad(const Output& y, const Output& dy);
Output RsqrtGrad(const Output& y, const Output& dy);
Output SigmoidGrad(const Output& y, const Output& dy);
Output SqrtGrad(const Output& y, const Output& dy);
Output TanhGrad(const Output& y, const Output& dy);

// For LeakyRelu and its gradient.
Params ParseLeakyRelu(AttrReader& attrs);

}  // namespace weir

#endif  // WEIR_OPS_ACTIVATION_GRADS_H_
