// The types of elements. TypeOf in launch.h names them.
#ifndef WEIR_OPS_CUDA_KERNELS_ELEMENT_CUH_
#define WEIR_OPS_CUDA_KERNELS_ELEMENT_CUH_

#include "weir/ops/cuda/kernels/intrinsics.cuh"

namespace weir::cuda {

// The 16-bit floats only store values. Both round to the nearest, and to even.
struct Float16 {
  Float16() = default;
  explicit Float16(float value) : bits(NarrowToFloat16(value)) {}
  operator float() const { return WidenFloat16(bits); }

  unsigned short bits;
};

struct BFloat16 {
  BFloat16() = default;
  explicit BFloat16(float value) : bits(NarrowToBFloat16(value)) {}
  operator float() const { return __uint_as_float(unsigned{bits} << 16); }

  unsigned short bits;
};

// NVRTC has no standard library.
template <typename A, typename B>
constexpr bool kSame = false;
template <typename T>
constexpr bool kSame<T, T> = true;

template <typename T>
concept Half = kSame<T, Float16> || kSame<T, BFloat16>;
template <typename T>
concept Real = kSame<T, float> || kSame<T, double>;

template <bool kFirst, typename A, typename B>
struct Choice {
  using Type = A;
};
template <typename A, typename B>
struct Choice<false, A, B> {
  using Type = B;
};
template <bool kFirst, typename A, typename B>
using Either = typename Choice<kFirst, A, B>::Type;

// The type that arithmetic on T is done in.
template <typename T>
using Wide = Either<Half<T>, float, T>;

// As the CPU casts. A float that is out of range goes to the lowest value of a signed integer of at
// least 32 bits, which then wraps to a narrower type.
template <typename To, typename From>
To Convert(From x) {
  if constexpr (kSame<To, From>) {
    return x;
  } else if constexpr (Half<From>) {
    return Convert<To>(static_cast<float>(x));
  } else if constexpr (Half<To>) {
    return To(static_cast<float>(x));
  } else if constexpr (Real<From> && !Real<To> && !kSame<To, bool>) {
    using Via = Either<(sizeof(To) < 4) || kSame<To, int>, int, long long>;
    constexpr auto kLowest = static_cast<Via>(1ULL << (8 * sizeof(Via) - 1));
    constexpr From kLimit = -static_cast<From>(kLowest);
    if (kSame<To, unsigned long long> && x >= kLimit && x < 2 * kLimit) return static_cast<To>(x);
    return static_cast<To>(-kLimit < x && x < kLimit ? static_cast<Via>(x) : kLowest);
  } else {
    return static_cast<To>(x);
  }
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_ELEMENT_CUH_
