// Ops that compute each element of the result from the same element of their inputs. NaN passes
// through all of them, and integers wrap around.

#ifndef WEIR_OPS_ELEMENTWISE_H_
#define WEIR_OPS_ELEMENTWISE_H_

#include "weir/graph/output.h"
#include "weir/ops/inputs.h"
#include "weir/ops/window_options.h"

namespace weir {

// The operands have one dtype, and their shapes broadcast as in NumPy.
Output Add(const Input& a, const Input& b);
Output Sub(const Input& a, const Input& b);
Output Mul(const Input& a, const Input& b);
Output RealDiv(const Input& a, const Input& b);  // Not for integers.
Output Maximum(const Input& a, const Input& b);
Output Minimum(const Input& a, const Input& b);

// The sum of tensors of one shape.
Output AddN(const Inputs& terms);

struct BiasAddOptions {
  DataFormat format = kNHWC;  // The channels are the last axis, or with kNCHW the second.
};

// Adds one element of the vector `bias` to each channel of `x`.
Output BiasAdd(const Input& x, const Input& bias, const BiasAddOptions& options = {});

Output Neg(const Input& x);
Output Square(const Input& x);
Output Relu(const Input& x);   // max(x, 0)
Output Relu6(const Input& x);  // min(max(x, 0), 6)

// These are for floating-point dtypes only.
Output Sqrt(const Input& x);
Output Rsqrt(const Input& x);  // 1 / sqrt(x)
Output Exp(const Input& x);
Output Elu(const Input& x);  // x < 0 ? exp(x) - 1 : x
Output Sigmoid(const Input& x);
Output Tanh(const Input& x);

struct LeakyReluOptions {
  float alpha = 0.2F;
};

// x > 0 ? x : alpha * x
Output LeakyRelu(const Input& x, const LeakyReluOptions& options = {});

struct CastOptions {
  // Drop bits rather than round, from float32 to a 16-bit float or from float64 to float32 or
  // float16.
  bool truncate = false;
};

// Converts between numbers and bools. A float becomes an integer by rounding towards zero, with an
// unspecified result if that is out of range. Whatever is not zero becomes true.
Output Cast(const Input& x, DType dtype, const CastOptions& options = {});

inline Output operator+(const Input& a, const Input& b) { return Add(a, b); }
inline Output operator-(const Input& a, const Input& b) { return Sub(a, b); }
inline Output operator*(const Input& a, const Input& b) { return Mul(a, b); }
inline Output operator/(const Input& a, const Input& b) { return RealDiv(a, b); }
inline Output operator-(const Input& x) { return Neg(x); }

}  // namespace weir

#endif  // WEIR_OPS_ELEMENTWISE_H_
