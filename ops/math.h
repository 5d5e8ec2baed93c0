// Mathematical functions, rounding and division, element by element. Two operands broadcast.

#ifndef WEIR_OPS_MATH_H_
#define WEIR_OPS_MATH_H_

#include "weir/graph/output.h"

namespace [[gnu::visibility("default")]] weir {

// These are for floating-point dtypes, and give what their namesakes in <cmath> do.
Output Acos(const Input& x);
Output Acosh(const Input& x);
Output Asin(const Input& x);
Output Asinh(const Input& x);
Output Atan(const Input& x);
Output Atanh(const Input& x);
Output Cos(const Input& x);
Output Cosh(const Input& x);
Output Sin(const Input& x);
Output Sinh(const Input& x);
Output Tan(const Input& x);
Output Erf(const Input& x);
Output Erfc(const Input& x);
Output Expm1(const Input& x);
Output Log(const Input& x);
Output Log1p(const Input& x);
Output Ceil(const Input& x);
Output Floor(const Input& x);
Output Atan2(const Input& y, const Input& x);

Output Reciprocal(const Input& x);  // 1 / x, for floating-point dtypes.
Output Round(const Input& x);       // To the nearest integer, with ties to the even one.
Output Sign(const Input& x);        // -1, 0 or 1.

// An integer to a negative power is an error.
Output Pow(const Input& base, const Input& exponent);

// Quotients rounded down or towards zero, and the remainders that go with them. Dividing an integer
// by zero is an error, and the lowest integer divided by -1 wraps around to itself.
Output FloorDiv(const Input& a, const Input& b);
Output FloorMod(const Input& a, const Input& b);
Output TruncateDiv(const Input& a, const Input& b);
Output TruncateMod(const Input& a, const Input& b);

// RealDiv for floating-point dtypes, and TruncateDiv for integers.
Output Div(const Input& a, const Input& b);

// For floating-point dtypes. One operand being zero makes the result zero, whatever the other is.
Output DivNoNan(const Input& a, const Input& b);  // b == 0 ? 0 : a / b
Output MulNoNan(const Input& a, const Input& b);  // b == 0 ? 0 : a * b
Output Xdivy(const Input& a, const Input& b);     // a == 0 ? 0 : a / b
Output Xlogy(const Input& a, const Input& b);     // a == 0 ? 0 : a * log(b)

struct GeluOptions {
  // Take the distribution function to be (1 + tanh(sqrt(2 / pi) * (x + kCubic * x^3))) / 2.
  bool approximate = false;

  static constexpr double kCubic = 0.044715;
};

// x times the normal distribution function of x.
Output Gelu(const Input& x, const GeluOptions& options = {});

}  // namespace weir

#endif  // WEIR_OPS_MATH_H_
