#ifndef WEIR_CORE_DTYPE_H_
#define WEIR_CORE_DTYPE_H_

#include <complex>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>
#include <type_traits>

#include "weir/core/half.h"

namespace [[gnu::visibility("default")]] weir {

// The numbers are those of TensorFlow's DataType.
enum class DType : uint8_t {
  kUnknownDType = 0,
  kFloat32 = 1,
  kFloat64 = 2,
  kInt32 = 3,
  kUInt8 = 4,
  kInt16 = 5,
  kInt8 = 6,
  kString = 7,
  kComplex64 = 8,
  kInt64 = 9,
  kBool = 10,
  kBFloat16 = 14,
  kUInt16 = 17,
  kFloat16 = 19,
  kVariant = 21,  // A list of tensors, or an optional. It exists only within a run.
  kUInt32 = 22,
  kUInt64 = 23,
};
using enum DType;

// "float32", "uint8" and so on.
std::string_view NameOf(DType dtype);

// The bytes in one element. A string element is a std::string.
size_t SizeOf(DType dtype);

using Complex64 = std::complex<float>;

// The dtype whose elements are Ts, or kUnknownDType.
template <typename T>
inline constexpr DType kDTypeOf = std::same_as<T, float>         ? kFloat32
                                  : std::same_as<T, double>      ? kFloat64
                                  : std::same_as<T, Float16>     ? kFloat16
                                  : std::same_as<T, BFloat16>    ? kBFloat16
                                  : std::same_as<T, Complex64>   ? kComplex64
                                  : std::same_as<T, int8_t>      ? kInt8
                                  : std::same_as<T, int16_t>     ? kInt16
                                  : std::same_as<T, int32_t>     ? kInt32
                                  : std::same_as<T, int64_t>     ? kInt64
                                  : std::same_as<T, uint8_t>     ? kUInt8
                                  : std::same_as<T, uint16_t>    ? kUInt16
                                  : std::same_as<T, uint32_t>    ? kUInt32
                                  : std::same_as<T, uint64_t>    ? kUInt64
                                  : std::same_as<T, bool>        ? kBool
                                  : std::same_as<T, std::string> ? kString
                                                                 : kUnknownDType;

template <typename T>
concept Element = kDTypeOf<std::remove_const_t<T>> != kUnknownDType;

std::ostream& operator<<(std::ostream& stream, DType dtype);

template <typename Sink>
void AbslStringify(Sink& sink, DType dtype) {
  sink.Append(NameOf(dtype));
}

}  // namespace weir

#endif  // WEIR_CORE_DTYPE_H_
