// Makes the kernel sources compile for the host: CUDA's built-ins, and a stand-in for
// kernels/intrinsics.cuh. Every emulated program starts with this file.
#define WEIR_OPS_CUDA_KERNELS_INTRINSICS_CUH_

#include "weir/tests/ops/cuda/emulation/thread.h"

#define __global__
#define __launch_bounds__(...)
#define threadIdx (current_thread->thread_index)
#define blockIdx (current_thread->block_index)
#define blockDim (current_thread->block_size)
#define gridDim (current_thread->grid_size)

// CUDA has each of these for both widths under one name, and for floats with an f after it.
#define WEIR_UNARY(name)           \
  extern "C" float name##f(float); \
  extern "C" double name(double);  \
  inline float name(float x) { return name##f(x); }
#define WEIR_BINARY(name)                 \
  extern "C" float name##f(float, float); \
  extern "C" double name(double, double); \
  inline float name(float a, float b) { return name##f(a, b); }
// clang-format off
WEIR_UNARY(acos) WEIR_UNARY(acosh) WEIR_UNARY(asin) WEIR_UNARY(asinh) WEIR_UNARY(atan)
WEIR_UNARY(atanh) WEIR_UNARY(ceil) WEIR_UNARY(cos) WEIR_UNARY(cosh) WEIR_UNARY(erf)
WEIR_UNARY(erfc) WEIR_UNARY(exp) WEIR_UNARY(expm1) WEIR_UNARY(fabs) WEIR_UNARY(floor)
WEIR_UNARY(log) WEIR_UNARY(log1p) WEIR_UNARY(rint) WEIR_UNARY(round) WEIR_UNARY(sin)
WEIR_UNARY(sinh) WEIR_UNARY(sqrt) WEIR_UNARY(tan) WEIR_UNARY(tanh) WEIR_UNARY(trunc)
WEIR_BINARY(atan2) WEIR_BINARY(fmod) WEIR_BINARY(pow)
// clang-format on
#undef WEIR_UNARY
#undef WEIR_BINARY

                    inline float __fmul_rn(float a, float b) {
  return a * b;
}
inline double __dmul_rn(double a, double b) { return a * b; }

namespace weir::cuda {

// One thread runs at a time, and each sets this again when it comes back from a wait.
static EmulatedThread* current_thread;

template <typename T>
struct WarpValues {
  const char* bytes;

  T operator[](int lane) const {
    T value;
    __builtin_memcpy(&value, bytes + lane * EmulatedThread::kLaneBytes, sizeof(T));
    return value;
  }
};

template <typename T>
WarpValues<T> Exchange(const T& value) {
  static_assert(sizeof(T) <= EmulatedThread::kLaneBytes);
  EmulatedThread* self = current_thread;
  const char* bytes = self->Exchange(&value, sizeof(T));
  current_thread = self;
  return {bytes};
}

inline int __syncthreads_or(int predicate) {
  EmulatedThread* self = current_thread;
  const bool any = self->Barrier(predicate != 0);
  current_thread = self;
  return any;
}
inline void __syncthreads() { __syncthreads_or(0); }
inline void __threadfence() {}

template <typename T>
T __shfl_xor_sync(unsigned, T value, int lanes) {
  return Exchange(value)[(threadIdx.x % 32) ^ lanes];
}

template <typename T>
T __shfl_sync(unsigned, T value, int lane) {
  return Exchange(value)[lane];
}
template <typename T>
T __shfl_up_sync(unsigned, T value, int distance) {
  const int lane = threadIdx.x % 32;
  return Exchange(value)[lane >= distance ? lane - distance : lane];
}
inline unsigned __match_any_sync(unsigned, int value) {
  const WarpValues<int> values = Exchange(value);
  unsigned same = 0;
  for (int lane = 0; lane < 32; ++lane) same |= unsigned{values[lane] == value} << lane;
  return same;
}
inline void __syncwarp() { Exchange(0); }

template <typename T>
T atomicCAS(T* address, T expected, T value) {
  const T old = *address;
  if (old == expected) *address = value;
  return old;
}
template <typename T>
void atomicMax(T* address, T value) {
  if (value > *address) *address = value;
}
template <typename T>
void atomicMin(T* address, T value) {
  if (value < *address) *address = value;
}
inline unsigned atomicInc(unsigned* counter, unsigned limit) {
  const unsigned old = *counter;
  *counter = old >= limit ? 0 : old + 1;
  return old;
}

inline int min(int a, int b) { return a < b ? a : b; }
inline int max(int a, int b) { return a > b ? a : b; }
inline unsigned __umulhi(unsigned a, unsigned b) { return 1ULL * a * b >> 32; }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }

}  // namespace weir::cuda

#include "weir/ops/cuda/kernels/gemm_params.h"
#include "weir/ops/cuda/kernels/pack.cuh"

namespace weir::cuda {

template <typename T>
T* SharedMemory() {
  return static_cast<T*>(current_thread->shared_memory);
}

template <int kCount>
void CopyAsync(float* to, const float* from, bool valid) {
  const auto addresses =
      reinterpret_cast<unsigned long>(to) | (valid ? reinterpret_cast<unsigned long>(from) : 0);
  if (addresses % (4 * kCount) != 0) __builtin_trap();
  current_thread->CopyAsync(to, valid ? from : nullptr, 4 * kCount);
}
inline void CommitCopies() { current_thread->CommitCopies(); }
template <int kPending>
void AwaitCopies() {
  current_thread->AwaitCopies(kPending);
}

template <Math kMath>
void MultiplyOnTensorCores(Float4& sums, Float4 top, Float4 bottom, Float4 column) {
  const auto round = [](float x) {  // To the nearest, and to even.
    constexpr int kDropped = kMath == Math::kBFloat16 ? 16 : 13;
    const unsigned bits = __float_as_uint(x);
    const unsigned half = (1U << (kDropped - 1)) - 1 + (bits >> kDropped & 1);
    return x != x ? x : __uint_as_float((bits + half) >> kDropped << kDropped);
  };
  struct Operands {
    Float4 rows[2];
    Float4 column;
  };
  const WarpValues<Operands> lanes = Exchange(Operands{{top, bottom}, column});
  const int g = threadIdx.x % 32 / 4;
  const int t = threadIdx.x % 4;
  for (int n = 0; n < 4; ++n) {
    for (int part = 0; part < 4; ++part) {
      const Float4 a = lanes[4 * g + part].rows[n / 2];
      const Float4 b = lanes[4 * (2 * t + n % 2) + part].column;
      for (int k = 0; k < 4; ++k) sums[n] += round(a[k]) * round(b[k]);
    }
  }
}

inline float WidenFloat16(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
inline unsigned short NarrowToFloat16(float value) {
  return __builtin_bit_cast(unsigned short, static_cast<_Float16>(value));
}
inline unsigned short NarrowToBFloat16(float value) {
  const unsigned bits = __float_as_uint(value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

inline void AwaitPreviousKernel() { current_thread->awaited_previous_kernel = true; }
inline void AdmitNextKernel() {}

template <typename T>
constexpr bool kIsPointer = false;
template <typename T>
constexpr bool kIsPointer<T*> = true;

template <auto kKernel>
struct Exported;

template <typename... Parameters, void (*kKernel)(Parameters...)>
struct Exported<kKernel> {
  // Unlike a call's arguments, those of a braced list are evaluated in order.
  struct Call {
    Call(Parameters... arguments) { kKernel(arguments...); }
  };

  template <typename T>
  static T Read(const void* argument) {
    T value;
    __builtin_memcpy(&value, argument, sizeof(T));
    return value;
  }

  static void Run(EmulatedThread& thread, const void* const* arguments) {
    current_thread = &thread;
    Call{Read<Parameters>(*arguments++)...};
  }

  static constexpr EmulatedKernel::Parameter kParameters[] = {
      {sizeof(Parameters), kIsPointer<Parameters>}...};
  static constexpr EmulatedKernel kDescription = {sizeof...(Parameters), kParameters, Run};
};

}  // namespace weir::cuda
