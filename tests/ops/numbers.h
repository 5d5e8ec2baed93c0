// What the tests of arithmetic share.

#ifndef WEIR_TESTS_OPS_NUMBERS_H_
#define WEIR_TESTS_OPS_NUMBERS_H_

#include <cmath>
#include <limits>

#include "weir/core/dtype.h"

namespace weir::kernel_testing {

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// The dtypes that kernels compute in.
inline constexpr DType kComputed[] = {kFloat32, kFloat64, kInt8,   kInt16,  kInt32,
                                      kInt64,   kUInt8,   kUInt16, kUInt32, kUInt64};

inline double ToleranceOf(DType dtype) {
  return dtype == kFloat32 ? 2e-6 : dtype == kFloat64 ? 1e-13 : 0;
}

inline double Larger(double a, double b) { return std::isnan(a) || a > b ? a : b; }
inline double Smaller(double a, double b) { return std::isnan(a) || a < b ? a : b; }

}  // namespace weir::kernel_testing

#endif  // WEIR_TESTS_OPS_NUMBERS_H_
