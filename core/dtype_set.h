// Sets of dtypes, and the step from a dtype to its C++ type.

#ifndef WEIR_CORE_DTYPE_SET_H_
#define WEIR_CORE_DTYPE_SET_H_

#include <cstdint>
#include <initializer_list>
#include <string>
#include <type_traits>

#include "weir/core/dtype.h"

namespace weir {

class DTypeSet {
 public:
  constexpr DTypeSet(std::initializer_list<DType> dtypes = {}) {
    for (const DType dtype : dtypes) bits_ |= uint32_t{1} << static_cast<int>(dtype);
  }

  constexpr bool contains(DType dtype) const { return (bits_ >> static_cast<int>(dtype) & 1) != 0; }

  friend constexpr DTypeSet operator|(DTypeSet a, DTypeSet b) {
    a.bits_ |= b.bits_;
    return a;
  }

  // "float32, float64 or int32".
  std::string ToString() const;

 private:
  uint32_t bits_ = 0;
};

inline constexpr DTypeSet kHalves = {kFloat16, kBFloat16};
inline constexpr DTypeSet kFloats = kHalves | DTypeSet{kFloat32, kFloat64};
inline constexpr DTypeSet kSignedIntegers = {kInt8, kInt16, kInt32, kInt64};
inline constexpr DTypeSet kIntegers = kSignedIntegers | DTypeSet{kUInt8, kUInt16, kUInt32, kUInt64};
inline constexpr DTypeSet kIndices = {kInt32, kInt64};
inline constexpr DTypeSet kNumbers = kFloats | kIntegers;
inline constexpr DTypeSet kSignedNumbers = kFloats | kSignedIntegers;
inline constexpr DTypeSet kAllDTypes = kNumbers | DTypeSet{kBool, kString};
inline constexpr DTypeSet kAllValues = kAllDTypes | DTypeSet{kVariant};  // Lists as well.

// Returns visitor(std::type_identity<T>()) for the element type T of `dtype`, which is a known one.
template <typename Visitor>
decltype(auto) VisitDType(DType dtype, Visitor&& visitor) {
  // clang-format off
  switch (dtype) {
    case kFloat32:  return visitor(std::type_identity<float>());
    case kFloat64:  return visitor(std::type_identity<double>());
    case kFloat16:  return visitor(std::type_identity<Float16>());
    case kBFloat16: return visitor(std::type_identity<BFloat16>());
    case kInt8:     return visitor(std::type_identity<int8_t>());
    case kInt16:    return visitor(std::type_identity<int16_t>());
    case kInt32:    return visitor(std::type_identity<int32_t>());
    case kInt64:    return visitor(std::type_identity<int64_t>());
    case kUInt16:   return visitor(std::type_identity<uint16_t>());
    case kUInt32:   return visitor(std::type_identity<uint32_t>());
    case kUInt64:   return visitor(std::type_identity<uint64_t>());
    case kBool:     return visitor(std::type_identity<bool>());
    case kString:   return visitor(std::type_identity<std::string>());
    default:        return visitor(std::type_identity<uint8_t>());
  }
  // clang-format on
}

}  // namespace weir

#endif  // WEIR_CORE_DTYPE_SET_H_
