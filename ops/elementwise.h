// Ops that compute each element of the result from the same element of their inputs. NaN passes
// through all of them, and integers wrap around.

#ifndef WEIR_OPS_ELEMENTWISE_H_
#define WEIR_OPS_ELEMENTWISE_H_

#include "weir/graph/output.h"
#include "weir/ops/inputs.h"
#include "weir/ops/window_options.h"

namespace [[gnu::visibility("default")]] weir {

// The operands have one dtype, and their shapes broadcast as in NumPy.
Output Add(const Input& a, const Input& b);
Output Sub(const Input& a, const Input& b);
Output Mul(const Input& a, const Input& b);
Output RealDiv(const Input& a, const Input& b);  // Not for integers.
Output Maximum(const Input& a, const Input& b);
Output Minimum(const Input& a, const Input& b);
Output SquaredDifference(const Input& a, const Input& b);

// max(min(x, high), low). Each bound is a scalar or has the shape of `x`.
Output ClipByValue(const Input& x, const Input& low, const Input& high);

// The sum of tensors of one shape.
Output AddN(const Inputs& terms);

struct BiasAddOptions {
  DataFormat format = kNHWC;  // The channels are the last axis, or with kNCHW the second.
};

// Adds one element of the vector `bias` to each channel of `x`.
Output BiasAdd(const Input& x, const Input& bias, const BiasAddOptions& options = {});

Output Abs(const Input& x);
Output Neg(const Input& x);
Output Square(const Input& x);
Output Relu(const Input& x);   // max(x, 0)
Output Relu6(const Input& x);  // min(max(x, 0), 6)

// These are for floating-point dtypes only.
Output Sqrt(const Input& x);
Output Rsqrt(const Input& x);  // 1 / sqrt(x)
Output Exp(const Input& x);
Output Elu(const Input& x);       // x < 0 ? exp(x) - 1 : x
Output Selu(const Input& x);      // 1.0507 * (x < 0 ? 1.6733 * (exp(x) - 1) : x)
Output Softplus(const Input& x);  // log(1 + exp(x))
Output Softsign(const Input& x);  // x / (1 + |x|)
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

// The same bytes as numbers of another dtype. A narrower one adds a last axis, and a wider one
// takes the last axis away.
Output Bitcast(const Input& x, DType dtype);

inline Output operator+(const Input& a, const Input& b) { return Add(a, b); }
inline Output operator-(const Input& a, const Input& b) { return Sub(a, b); }
inline Output operator*(const Input& a, const Input& b) { return Mul(a, b); }
inline Output operator/(const Input& a, const Input& b) { return RealDiv(a, b); }
inline Output operator-(const Input& x) { return Neg(x); }

}  // namespace weir

#endif  // WEIR_OPS_ELEMENTWISE_H_
