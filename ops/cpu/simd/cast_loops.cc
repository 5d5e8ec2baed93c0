#include "weir/ops/cpu/simd/cast_loops.h"

#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "weir/core/dtype_table.h"
#include "weir/ops/cpu/simd/half_loops.h"

namespace weir::cpu {
namespace {

template <typename T>
concept Half = kHalves.contains(kDTypeOf<T>);

// C++ leaves values out of range undefined. These go as x86 takes them, and so as TensorFlow does:
// to the lowest value of a signed integer of at least 32 bits, which then wraps to a narrower type.
template <std::integral To, std::floating_point From>
To ToInteger(From x) {
  using Via = std::conditional_t<sizeof(To) < 4 || std::same_as<To, int32_t>, int32_t, int64_t>;
  constexpr Via kLowest = std::numeric_limits<Via>::min();
  constexpr From kLimit = -static_cast<From>(kLowest);
  if constexpr (std::same_as<To, uint64_t>) {
    if (x >= kLimit && x < 2 * kLimit) return static_cast<To>(x);
  }
  return static_cast<To>(std::abs(x) < kLimit ? static_cast<Via>(x) : kLowest);
}

template <typename To, typename From>
To Convert(From x) {
  if constexpr (Half<From>) {
    return Convert<To>(static_cast<float>(x));
  } else if constexpr (Half<To>) {
    return To(static_cast<float>(x));
  } else if constexpr (std::floating_point<From> && kIntegers.contains(kDTypeOf<To>)) {
    return ToInteger<To>(x);
  } else {
    return static_cast<To>(x);  // NOLINT(bugprone-signed-char-misuse): int8_t is a number.
  }
}

// Keeps the leading `kDigits` bits of the significand. A NaN is made quiet, or it could become
// infinite. Choosing between `x` and its masked bits would do too, but g++ 14.4 then drops the
// mask.
template <int kDigits, std::floating_point T>
T Truncated(T x) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  constexpr Bits kKept = ~Bits{0} << (std::numeric_limits<T>::digits - kDigits);
  const Bits quiet = Bits{std::isnan(x)} << (std::numeric_limits<T>::digits - 2);
  return std::bit_cast<T>((std::bit_cast<Bits>(x) & kKept) | quiet);
}

template <typename From, typename To, int kDigits = 0>
void CastLoop(const void* from, void* to, size_t count, float /*alpha*/) {
  const From* x = static_cast<const From*>(from);
  To* y = static_cast<To*>(to);
#pragma omp simd
  for (size_t i = 0; i < count; ++i) {
    if constexpr (kDigits > 0) {
      y[i] = Convert<To>(Truncated<kDigits>(x[i]));
    } else {
      y[i] = Convert<To>(x[i]);
    }
  }
}

}  // namespace

UnaryLoop FindCastLoop(DType from, DType to, bool truncate) {
  if (truncate) {  // TensorFlow rounds every other pair, whatever it is asked.
    if (from == kFloat64 && to == kFloat32) return &CastLoop<double, float, 24>;
    if (from == kFloat64 && to == kFloat16) return &CastLoop<double, Float16, 11>;
    if (from == kFloat32 && to == kFloat16) return &CastLoop<float, Float16, 11>;
    if (from == kFloat32 && to == kBFloat16) return &CastLoop<float, BFloat16, 8>;
  }
  if (const UnaryLoop loop = FindHalfLoop(from, to)) return loop;
  const auto loop =
      VisitDType<kNumbersAndBool>(from, [to]<typename From>(std::type_identity<From>) {
        return VisitDType<kNumbersAndBool>(
            to,
            []<typename To>(std::type_identity<To>) -> UnaryLoop { return &CastLoop<From, To>; });
      });
  return loop.ok() ? *loop : nullptr;
}

}  // namespace weir::cpu
