#include "weir/graph/numbers.h"

#include <cmath>
#include <limits>

#include "weir/core/dtype_table.h"
#include "weir/core/errors.h"
#include "weir/core/memory.h"

namespace weir {
namespace {

// A long double holds every float64, int64 and uint64 exactly.
long double NumberAt(const Tensor& numbers, int64_t position) {
  const void* data = numbers.data();
  if (numbers.dtype() == kFloat64) return static_cast<const double*>(data)[position];
  if (numbers.dtype() == kInt64) return static_cast<const int64_t*>(data)[position];
  if (numbers.dtype() == kUInt64) return static_cast<const uint64_t*>(data)[position];
  return static_cast<const bool*>(data)[position];
}

template <typename T>
bool Convert(long double number, T& to) {
  if constexpr (std::same_as<T, std::string>) {
    return false;
  } else if constexpr (std::integral<T>) {
    using Limits = std::numeric_limits<T>;
    if (number != std::trunc(number) || number < Limits::min() || number > Limits::max()) {
      return false;
    }
    to = static_cast<T>(number);
  } else if constexpr (std::floating_point<T>) {
    to = static_cast<T>(number);
  } else {
    to = T(static_cast<float>(number));
  }
  return true;
}

}  // namespace

Result<Tensor> ConvertNumbers(const Tensor& numbers, DType dtype) {
  if (dtype == kUnknownDType) {
    if (numbers.dtype() == kBool) return numbers;
    Result<Tensor> narrow =
        ConvertNumbers(numbers, numbers.dtype() == kFloat64 ? kFloat32 : kInt32);
    return narrow.ok() ? narrow : numbers;
  }
  WEIR_ASSIGN_OR_RETURN(Tensor converted, Allocate(HostMemory(), dtype, numbers.shape()));
  for (int64_t i = 0; i < numbers.num_elements(); ++i) {
    const long double number = NumberAt(numbers, i);
    const Result<bool> fits = VisitDType(dtype, [&]<typename T>(std::type_identity<T>) {
      return Convert(number, static_cast<T*>(converted.mutable_data())[i]);
    });
    if (!fits.ok() || !*fits) {
      return InvalidArgument(dtype, " cannot hold ", static_cast<double>(number));
    }
  }
  return converted;
}

}  // namespace weir
