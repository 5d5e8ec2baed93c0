// All that is known of each dtype, sets of them, and the step from a dtype to its C++ type.

#ifndef WEIR_CORE_DTYPE_TABLE_H_
#define WEIR_CORE_DTYPE_TABLE_H_

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>

#include "weir/core/dtype.h"
#include "weir/core/status.h"

namespace weir {

enum class DTypeKind : uint8_t { kFloat, kComplex, kSigned, kUnsigned, kBool, kText, kOpaque };

struct DTypeRow {
  DType dtype;
  std::string_view name;
  int bits;
  DTypeKind kind;
  DType computed_in;  // Where a device has no arithmetic for the dtype itself.
  // What each format calls it, or 0 or "" if nothing. TensorFlow's number is the enum's own.
  int onnx;
  std::string_view npy;
  std::string_view safetensors;
};

inline constexpr int kStringBits = 8 * sizeof(std::string);

// clang-format off
inline constexpr DTypeRow kDTypeTable[] = {
    {kFloat16,  "float16",  16,          DTypeKind::kFloat,    kFloat32,  10, "f2", "F16"},
    {kBFloat16, "bfloat16", 16,          DTypeKind::kFloat,    kFloat32,  16, "V2", "BF16"},
    {kFloat32,  "float32",  32,          DTypeKind::kFloat,    kFloat32,  1,  "f4", "F32"},
    {kFloat64,  "float64",  64,          DTypeKind::kFloat,    kFloat64,  11, "f8", "F64"},
    {kComplex64,"complex64",64,          DTypeKind::kComplex,  kComplex64,14, "c8", "C64"},
    {kInt8,     "int8",     8,           DTypeKind::kSigned,   kInt8,     3,  "i1", "I8"},
    {kInt16,    "int16",    16,          DTypeKind::kSigned,   kInt16,    5,  "i2", "I16"},
    {kInt32,    "int32",    32,          DTypeKind::kSigned,   kInt32,    6,  "i4", "I32"},
    {kInt64,    "int64",    64,          DTypeKind::kSigned,   kInt64,    7,  "i8", "I64"},
    {kUInt8,    "uint8",    8,           DTypeKind::kUnsigned, kUInt8,    2,  "u1", "U8"},
    {kUInt16,   "uint16",   16,          DTypeKind::kUnsigned, kUInt16,   4,  "u2", "U16"},
    {kUInt32,   "uint32",   32,          DTypeKind::kUnsigned, kUInt32,   12, "u4", "U32"},
    {kUInt64,   "uint64",   64,          DTypeKind::kUnsigned, kUInt64,   13, "u8", "U64"},
    {kBool,     "bool",     8,           DTypeKind::kBool,     kBool,     9,  "b1", "BOOL"},
    {kString,   "string",   kStringBits, DTypeKind::kText,     kString,   8,  "",   ""},
    {kVariant,  "variant",  8,           DTypeKind::kOpaque,   kVariant,  0,  "",   ""},
};
// clang-format on

// The row whose `column` has `value`, or null.
template <typename T>
constexpr const DTypeRow* FindDType(T DTypeRow::* column, const std::type_identity_t<T>& value) {
  const DTypeRow* row = std::ranges::find(kDTypeTable, value, column);
  return row == std::end(kDTypeTable) || value == T() ? nullptr : row;
}

// A dtype that is not in the table has one called "unknown".
const DTypeRow& RowOf(DType dtype);

struct DTypeSet {
  constexpr DTypeSet(std::initializer_list<DType> dtypes = {}) {
    for (const DType dtype : dtypes) bits |= uint64_t{1} << static_cast<int>(dtype);
  }

  template <typename Predicate>
  static constexpr DTypeSet Where(Predicate has) {
    DTypeSet set;
    for (const DTypeRow& row : kDTypeTable) set.bits |= has(row) ? DTypeSet{row.dtype}.bits : 0;
    return set;
  }
  static constexpr DTypeSet Of(DTypeKind kind) {
    return Where([=](const DTypeRow& row) { return row.kind == kind; });
  }

  constexpr bool contains(DType dtype) const {
    return static_cast<int>(dtype) < 64 && (bits >> static_cast<int>(dtype) & 1) != 0;
  }

  friend constexpr DTypeSet operator|(DTypeSet a, DTypeSet b) { return a.bits |= b.bits, a; }
  friend constexpr DTypeSet operator&(DTypeSet a, DTypeSet b) { return a.bits &= b.bits, a; }
  friend constexpr DTypeSet operator-(DTypeSet a, DTypeSet b) { return a.bits &= ~b.bits, a; }

  // "float32, float64 or int32".
  std::string ToString() const;

  // The error for a dtype that is not in the set.
  Status Lacks(DType dtype) const;

  uint64_t bits = 0;  // Public, so that a set can be a template's argument.
};

inline constexpr DTypeSet kFloats = DTypeSet::Of(DTypeKind::kFloat);
inline constexpr DTypeSet kHalves =
    kFloats & DTypeSet::Where([](const DTypeRow& row) { return row.computed_in != row.dtype; });
inline constexpr DTypeSet kSignedIntegers = DTypeSet::Of(DTypeKind::kSigned);
inline constexpr DTypeSet kIntegers = kSignedIntegers | DTypeSet::Of(DTypeKind::kUnsigned);
inline constexpr DTypeSet kByteIntegers = {kInt8, kUInt8};
inline constexpr DTypeSet kIndices = {kInt32, kInt64};
inline constexpr DTypeSet kNumbers = kFloats | kIntegers;
inline constexpr DTypeSet kSignedNumbers = kFloats | kSignedIntegers;
inline constexpr DTypeSet kNumbersAndBool = kNumbers | DTypeSet{kBool};
inline constexpr DTypeSet kArithmetic = kNumbersAndBool - kHalves;  // C++ computes in these.
inline constexpr DTypeSet kComplex = DTypeSet::Of(DTypeKind::kComplex);
inline constexpr DTypeSet kOrdered = kNumbersAndBool | DTypeSet{kString};
inline constexpr DTypeSet kAllDTypes = kOrdered | kComplex;
inline constexpr DTypeSet kAllValues = kAllDTypes | DTypeSet{kVariant};  // Lists as well.

template <typename T>
auto AsResult(T value) {
  if constexpr (std::same_as<T, Status> || requires { *value, value.status(); }) {
    return value;
  } else {
    return Result<T>(std::move(value));
  }
}

template <DTypeSet kSet, typename Visitor, typename T, typename... Others>
auto VisitAmong(DType dtype, Visitor& visitor) {
  const auto visit = [&](auto type) {
    if constexpr (std::is_void_v<decltype(visitor(type))>) {
      return visitor(type), Status();
    } else {
      return AsResult(visitor(type));
    }
  };
  if constexpr (!kSet.contains(kDTypeOf<T>)) {
    return VisitAmong<kSet, Visitor, Others...>(dtype, visitor);
  } else if constexpr ((kSet.contains(kDTypeOf<Others>) || ...)) {
    if (dtype != kDTypeOf<T>) return VisitAmong<kSet, Visitor, Others...>(dtype, visitor);
    return visit(std::type_identity<T>());
  } else {
    return dtype == kDTypeOf<T> ? visit(std::type_identity<T>()) : kSet.Lacks(dtype);
  }
}

// Calls visitor(std::type_identity<T>()) for the element type T of `dtype`, and gives its value as
// a Status or a Result. It is compiled only for `kSet`, and any other dtype is an error.
template <DTypeSet kSet = kAllDTypes, typename Visitor>
auto VisitDType(DType dtype, Visitor&& visitor) {
  return VisitAmong<kSet, Visitor, float, int32_t, int64_t, double, bool, Float16, BFloat16, int8_t,
                    int16_t, uint8_t, uint16_t, uint32_t, uint64_t, Complex64, std::string>(
      dtype, visitor);
}

}  // namespace weir

#endif  // WEIR_CORE_DTYPE_TABLE_H_
