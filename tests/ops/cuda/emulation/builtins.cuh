// Makes the kernel sources compile for the host: CUDA's built-ins, and a stand-in for
// kernels/intrinsics.cuh. Every emulated program starts with this file.
#define WEIR_OPS_CUDA_KERNELS_INTRINSICS_CUH_

#include "weir/tests/ops/cuda/emulation/thread.h"

#define __global__
#define __grid_constant__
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

                    inline float rsqrtf(float x) {
  return 1 / sqrtf(x);
}
inline float __fmul_rn(float a, float b) { return a * b; }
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

template <typename T>
T* SharedMemory() {
  return static_cast<T*>(current_thread->shared_memory);
}

template <int kBytes>
void CopyAsync(void* to, const void* from, bool valid) {
  const auto addresses =
      reinterpret_cast<unsigned long>(to) | (valid ? reinterpret_cast<unsigned long>(from) : 0);
  if (addresses % kBytes != 0) __builtin_trap();
  current_thread->CopyAsync(to, valid ? from : nullptr, kBytes);
}
inline void CommitCopies() { current_thread->CommitCopies(); }
template <int kPending>
void AwaitCopies() {
  current_thread->AwaitCopies(kPending);
}

inline float WidenFloat16(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
inline unsigned short NarrowToFloat16(float value) {
  return __builtin_bit_cast(unsigned short, static_cast<_Float16>(value));
}
inline unsigned short NarrowToBFloat16(float value) {
  const unsigned bits = __float_as_uint(value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// A lane's four terms of its two rows and of its column.
struct LaneTerms {
  float rows[2][4];
  float column[4];
};

inline void MultiplyTerms(float (&sums)[4], const LaneTerms& own) {
  const auto* lanes = reinterpret_cast<const LaneTerms*>(Exchange(own).bytes);
  static_assert(sizeof(LaneTerms) == EmulatedThread::kLaneBytes);
  const int g = threadIdx.x % 32 / 4;
  const int t = threadIdx.x % 4;
  for (int n = 0; n < 4; ++n) {
    for (int part = 0; part < 4; ++part) {
      const float* a = lanes[4 * g + part].rows[n / 2];
      const float* b = lanes[4 * (2 * t + n % 2) + part].column;
      for (int k = 0; k < 4; ++k) sums[n] += a[k] * b[k];
    }
  }
}

inline void MultiplyTensorFloats(float (&sums)[4], const float (&top)[4], const float (&bottom)[4],
                                 const float (&column)[4]) {
  const auto round = [](float x) {  // To the nearest, and to even.
    const unsigned bits = __float_as_uint(x);
    return x != x ? x : __uint_as_float((bits + 0xfff + (bits >> 13 & 1)) >> 13 << 13);
  };
  LaneTerms own;
  for (int k = 0; k < 4; ++k) {
    own.rows[0][k] = round(top[k]);
    own.rows[1][k] = round(bottom[k]);
    own.column[k] = round(column[k]);
  }
  MultiplyTerms(sums, own);
}

template <bool kColumns>
void LoadMatrices(unsigned (&pairs)[4], const void* row) {
  if (reinterpret_cast<unsigned long>(row) % 16 != 0) __builtin_trap();
  struct Row {
    unsigned short elements[8];
  };
  const WarpValues<Row> rows = Exchange(*static_cast<const Row*>(row));
  const int g = threadIdx.x % 32 / 4;
  const int t = threadIdx.x % 4;
  for (int m = 0; m < 4; ++m) {
    const auto at = [&](int i) -> unsigned {
      return kColumns ? rows[8 * m + i].elements[g] : rows[8 * m + g].elements[i];
    };
    pairs[m] = at(2 * t) | at(2 * t + 1) << 16;
  }
}

template <bool kBrain>
void MultiplyHalves(float (&sums)[4], const unsigned (&rows)[4], unsigned early, unsigned late) {
  LaneTerms own;
  for (int k = 0; k < 4; ++k) {
    const auto term = [&](unsigned pair) {
      const unsigned short bits = pair >> k % 2 * 16;
      return kBrain ? __uint_as_float(unsigned{bits} << 16) : WidenFloat16(bits);
    };
    own.rows[0][k] = term(rows[k / 2 * 2]);
    own.rows[1][k] = term(rows[k / 2 * 2 + 1]);
    own.column[k] = term(k < 2 ? early : late);
  }
  MultiplyTerms(sums, own);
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
