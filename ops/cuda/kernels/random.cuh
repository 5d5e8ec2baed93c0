// Philox 4x32-10, and TensorFlow's ways from its bits to numbers, as in
// ops/cpu/elementwise/random.cc. A thread makes one group of numbers, which has its own blocks of
// the stream.
#ifndef WEIR_OPS_CUDA_KERNELS_RANDOM_CUH_
#define WEIR_OPS_CUDA_KERNELS_RANDOM_CUH_

#include "weir/ops/cuda/kernels/element.cuh"
#include "weir/ops/cuda/kernels/faults.cuh"
#include "weir/ops/cuda/kernels/random_params.h"

namespace weir::cuda {

using PhiloxBlock = Pack<unsigned, 4>;

struct Philox {
  // The bits of the block that is `skip` after the stream's start.
  PhiloxBlock operator[](unsigned long long skip) const {
    const unsigned long long first = low + skip, second = high + (first < skip);
    const auto lower = [](unsigned long long word) { return static_cast<unsigned>(word); };
    PhiloxBlock x = {{lower(first), lower(first >> 32), lower(second), lower(second >> 32)}};
#pragma unroll
    for (unsigned round = 0; round < 10; ++round) {
      const unsigned long long a = 0xD2511F53ULL * x[0], b = 0xCD9E8D57ULL * x[2];
      x = {{lower(b >> 32) ^ x[1] ^ (lower(key) + round * 0x9E3779B9U), lower(b),
            lower(a >> 32) ^ x[3] ^ (lower(key >> 32) + round * 0xBB67AE85U), lower(a)}};
    }
    return x;
  }

  unsigned long long key;
  unsigned long long low;
  unsigned long long high;
};

inline unsigned long long Joined(unsigned low, unsigned high) {
  return static_cast<unsigned long long>(high) << 32 | low;
}

// The numbers that one block gives.
template <typename T>
constexpr int kGroupSize = sizeof(T) == 8 ? 2 : 4;
template <typename T>
using Group = Pack<T, kGroupSize<T>>;

// Random bits under the exponent of 1 give a number in [1, 2).
template <typename T>
Group<T> UniformGroup(const PhiloxBlock& bits) {
  Group<T> group;
#pragma unroll
  for (int i = 0; i < kGroupSize<T>; ++i) {
    if constexpr (kSame<T, double>) {
      const unsigned high = 0x3FF00000 | (bits[2 * i] & 0xFFFFF);
      group[i] = __builtin_bit_cast(double, Joined(bits[2 * i + 1], high)) - 1;
    } else if constexpr (kSame<T, float>) {
      group[i] = __uint_as_float(0x3F800000 | (bits[i] & 0x7FFFFF)) - 1;
    } else {
      constexpr unsigned kSteps = kSame<T, Float16> ? 1024 : 128;
      group[i] = T(static_cast<float>(bits[i] % kSteps) / kSteps);
    }
  }
  return group;
}

// The Box-Muller transform.
template <Real T>
Group<T> NormalGroup(const PhiloxBlock& bits) {
  constexpr double kTurn = 2 * 3.14159265358979323846;
  constexpr auto kLeast = static_cast<T>(1e-7);
  Group<T> group = UniformGroup<T>(bits);
#pragma unroll
  for (int i = 0; i < kGroupSize<T>; i += 2) {
    const T radius = sqrt(-2 * log(group[i] < kLeast ? kLeast : group[i]));
    const auto angle = static_cast<T>(kTurn * group[i + 1]);
    group[i] = radius * sin(angle);
    group[i + 1] = radius * cos(angle);
  }
  return group;
}

enum class Distribution { kUniform, kNormal, kTruncated };

template <typename T, Distribution kDistribution>
Group<T> DrawGroup(const Philox& stream, unsigned long long index) {
  if constexpr (kDistribution == Distribution::kUniform) {
    return UniformGroup<T>(stream[index]);
  } else {
    constexpr bool kTruncates = kDistribution == Distribution::kTruncated;
    constexpr int kSize = kGroupSize<T>;
    Group<T> group = {};
    unsigned long long block = kTruncates ? index * kSize * kPhiloxBlocksPerNumber / 4 : index;
    for (int filled = 0; filled < kSize; ++block) {
      const Group<Wide<T>> drawn = NormalGroup<Wide<T>>(stream[block]);
#pragma unroll
      for (int i = 0; i < kSize; ++i) {
        if (kTruncates && (filled == kSize || fabs(drawn[i]) >= 2)) continue;
        // The numbers move down, as a computed index would take the group out of the registers.
#pragma unroll
        for (int k = 1; k < kSize; ++k) group[k - 1] = group[k];
        group[kSize - 1] = Convert<T>(drawn[i]);
        ++filled;
      }
    }
    return group;
  }
}

// Stores draw(stream, index) as this thread's group.
template <typename T, typename Draw>
void FillGroup(const PhiloxParams& p, T* y, Draw draw) {
  const int first = GlobalThread() * kGroupSize<T>;
  if (first >= p.count) return;
  const Group<T> group = draw(Philox{p.key.Read(), p.low.Read(), p.high.Read()}, GlobalThread());
  const bool aligned = reinterpret_cast<unsigned long long>(y) % sizeof(group) == 0;
  if (aligned && first + kGroupSize<T> <= p.count) return group.Store(y + first);
#pragma unroll
  for (int i = 0; i < kGroupSize<T>; ++i) {
    if (first + i < p.count) y[first + i] = group[i];
  }
}

template <typename T, Distribution kDistribution>
__global__ void RandomFloats(const PhiloxParams p, T* y) {
  AwaitPreviousKernel();
  FillGroup(p, y, [](const Philox& stream, int index) {
    return DrawGroup<T, kDistribution>(stream, index);
  });
}

template <typename T>
__global__ void RandomIntegers(const PhiloxParams p, const BadIndex report, const T* lowest,
                               const T* limit, T* y, BadIndex* bad) {
  using Bits = Either<sizeof(T) == 8, unsigned long long, unsigned>;
  AwaitPreviousKernel();
  const T low = *lowest, high = *limit;
  if (low >= high && GlobalThread() == 0) {
    ReportFault(
        {report.kind, 0, static_cast<long long>(low), static_cast<long long>(high), report.words},
        bad);
  }
  const Bits range = low < high ? static_cast<Bits>(high) - static_cast<Bits>(low) : 1;
  FillGroup(p, y, [&](const Philox& stream, int index) {
    const PhiloxBlock bits = stream[index];
    Group<T> group;
#pragma unroll
    for (int i = 0; i < kGroupSize<T>; ++i) {
      const Bits word = sizeof(T) == 8 ? Joined(bits[2 * i % 4], bits[(2 * i + 1) % 4]) : bits[i];
      group[i] = static_cast<T>(static_cast<Bits>(low) + word % range);
    }
    return group;
  });
}

// One block of Philox scrambles the seed, so that near seeds give unrelated streams.
template <typename Seed>
__global__ void KeyAndCounter(const Seed* seed, unsigned long long* key,
                              unsigned long long* counter) {
  AwaitPreviousKernel();
  if (threadIdx.x != 0) return;
  const PhiloxBlock bits = Philox{0x02461E293EC8F720ULL, static_cast<unsigned long long>(seed[0]),
                                  static_cast<unsigned long long>(seed[1])}[0];
  *key = Joined(bits[0], bits[1]);
  counter[0] = 0;
  counter[1] = Joined(bits[2], bits[3]);
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_RANDOM_CUH_
