#include "weir/ops/cpu/simd/roofline.h"

#include <algorithm>
#include <chrono>

#include "weir/core/tensor.h"
#include "weir/ops/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd/roofline.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "hwy/nanobenchmark.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Returns the number of flops. Twelve chains hide the latency of two units, and fit the registers.
double MultiplyAndAdd(int rounds) {
  constexpr int kChains = 12;
  const hn::ScalableTag<float> d;
  const auto one = hn::Set(d, static_cast<float>(hwy::Unpredictable1()));
  hn::Vec<decltype(d)> sums[kChains];
  for (int i = 0; i < kChains; ++i) sums[i] = hn::Iota(d, i);
  for (int round = 0; round < rounds; ++round) {
#pragma GCC unroll kChains
    for (auto& sum : sums) sum = hn::MulAdd(sum, one, one);
  }
  for (const auto& sum : sums) hwy::PreventElision(hn::ReduceSum(d, sum));
  return 2.0 * kChains * static_cast<double>(hn::Lanes(d)) * rounds;
}

// Several streams at once keep more cache lines on their way.
void ReadMemory(const float* data, size_t count) {
  constexpr size_t kStreams = 4;
  const hn::ScalableTag<float> d;
  const size_t length = count / kStreams;
  auto bits = hn::Zero(d);
  for (size_t i = 0; i + hn::Lanes(d) <= length; i += hn::Lanes(d)) {
    for (size_t stream = 0; stream < kStreams; ++stream) {
      bits = hn::Or(bits, hn::LoadU(d, data + stream * length + i));
    }
  }
  hwy::PreventElision(hn::ReduceSum(d, bits));
}

}  // namespace
}  // namespace weir::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::cpu {
namespace {

HWY_EXPORT(MultiplyAndAdd);
HWY_EXPORT(ReadMemory);

// Other work on the machine only ever adds to the time.
double LeastSeconds(int tries, absl::FunctionRef<void()> work) {
  using Clock = std::chrono::steady_clock;
  Clock::duration least = Clock::duration::max();
  for (int i = 0; i < tries; ++i) {
    const Clock::time_point start = Clock::now();
    work();
    least = std::min(least, Clock::now() - start);
  }
  return std::chrono::duration<double>(least).count();
}

}  // namespace

double MeasureFlopsPerSecond(ThreadPool& pool) {
  constexpr int kRounds = 1'000'000;
  const double each = HWY_DYNAMIC_DISPATCH(MultiplyAndAdd)(kRounds);
  return each * pool.threads() / LeastSeconds(40, [&] {
           pool.ParallelFor(pool.threads(),
                            [](int) { HWY_DYNAMIC_DISPATCH(MultiplyAndAdd)(kRounds); });
         });
}

double MeasureBytesPerSecond(ThreadPool& pool) {
  constexpr int64_t kFloats = 64 << 20;  // More than most caches hold.
  const Tensor zeros = Tensor::Zeros(kFloat32, {kFloats});
  if (!zeros.ok()) return 0;
  const auto* data = static_cast<const float*>(zeros.data());
  const WorkSplit split(pool, kFloats, 1);
  return static_cast<double>(zeros.num_bytes()) / LeastSeconds(10, [&] {
           split.Run(pool, [&](int, int64_t begin, int64_t end) {
             HWY_DYNAMIC_DISPATCH(ReadMemory)(data + begin, end - begin);
           });
         });
}

}  // namespace weir::cpu
#endif
