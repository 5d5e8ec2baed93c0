// Writing and reading a cache. Its lengths are data, so one CUDA graph serves them all.

#ifndef WEIR_OPS_CUDA_KERNELS_CACHE_CUH_
#define WEIR_OPS_CUDA_KERNELS_CACHE_CUH_

#include "weir/ops/cuda/kernels/arrival.cuh"
#include "weir/ops/cuda/kernels/cache_params.h"
#include "weir/ops/cuda/kernels/faults.cuh"

namespace weir::cuda {

// After the blocks that check, a thread for each element of the rows.
template <typename T>
__global__ void WriteRows(const WriteParams p, const T* rows, const void* starts, T* buffer,
                          BadIndex* bad, unsigned* counters) {
  AwaitPreviousKernel();
  if (ChecksSubscripts(p.starts, starts, bad, counters)) return;
  const int at = ThreadAfterChecks(p.starts);
  if (at >= p.count) return;
  const auto [row, column] = p.width.Divide(at);
  const auto [line, position] = p.added.Divide(row);
  const int start = p.starts.PlaceOf(starts, p.sharing.Divide(line).quotient);
  if (start >= 0)
    buffer[(line * p.capacity + start + position) * p.width.value() + column] = rows[at];
}

__global__ void Rotate(const RotaryParams p, const float* x, const float* cos, const float* sin,
                       float* y) {
  AwaitPreviousKernel();
  const int at = GlobalThread();
  if (at >= p.count) return;
  const auto [row, column] = p.sizes[2].Divide(at);
  const auto [matrix, third] = p.sizes[1].Divide(row);
  const auto [first, second] = p.sizes[0].Divide(matrix);
  if (column >= p.turned) {
    y[at] = x[at];
    return;
  }
  const int angle = p.tables.At(first, second, third) + column, apart = p.apart.value();
  const float partner = p.apart.Divide(column).quotient % 2 == 0 ? -x[at + apart] : x[at - apart];
  y[at] = x[at] * cos[angle] + partner * sin[angle];
}

// All the block's threads get the result. `spare` has a float for each warp.
template <typename Combine>
float OverBlock(float value, float* spare, Combine combine) {
  for (int lanes = 16; lanes > 0; lanes /= 2)
    value = combine(value, __shfl_xor_sync(~0U, value, lanes));
  __syncthreads();
  if (threadIdx.x % 32 == 0) spare[threadIdx.x / 32] = value;
  __syncthreads();
  value = spare[0];
  for (unsigned warp = 1; warp < blockDim.x / 32; ++warp) value = combine(value, spare[warp]);
  return value;
}

// Block (x, y) takes query x of the result, and piece y of its keys, a key for each thread at a
// time. It leaves its sums, its greatest score and its total weight among `states`, and the last
// block of a query merges those. Shared memory has a float for each thread and for each warp, and
// the query.
template <typename T>
__global__ void Attend(const AttendParams p, const float* queries, const T* keys, const T* values,
                       const long long* begins, const long long* ends, float* states, float* result,
                       unsigned* counters) {
  const int thread = threadIdx.x, threads = blockDim.x, pieces = gridDim.y, piece = blockIdx.y;
  float *const weights = SharedMemory<float>(), *const spare = weights + threads,
               *const query = spare + threads / 32;
  const auto [position, head] = p.heads.Divide(blockIdx.x);
  const auto [batch, row] = p.queries.Divide(position);
  const int cache = (batch * p.groups + p.sharing.Divide(head).quotient) * p.capacity;
  float* const own = states + (blockIdx.x * pieces + piece) * (p.width + 2);
  AwaitPreviousKernel();
  const auto clamped = [](long long bound, int most) {
    return bound < 0 ? 0 : bound > most ? most : static_cast<int>(bound);
  };
  const int last = clamped(ends[p.end_strides.At(batch, head, row)], p.positions);
  const int first = clamped(begins[p.begin_strides.At(batch, head, row)], last),
            share = (last - first + pieces - 1) / pieces;
  const int begin = min(first + piece * share, last), end = min(begin + share, last);
  for (int j = thread; j < p.depth; j += threads)
    query[j] = queries[p.query_strides.At(batch, head, row) + j] * p.scale;
  for (int j = thread; j < p.width; j += threads) own[j] = 0;
  __syncthreads();

  float most = __uint_as_float(0xff7fffff), total = 0;  // The lowest that is finite.
  for (int block = begin; block < end; block += threads) {
    float score = __uint_as_float(0xff800000);
    if (block + thread < end) {
      const T* key = keys + (cache + block + thread) * p.depth;
      score = 0;
      for (int j = 0; j < p.depth; ++j) score += query[j] * Convert<float>(key[j]);
      if (p.softcap > 0) score = tanhf(score / p.softcap) * p.softcap;
      if (p.bias != nullptr) score += p.bias[p.bias_strides.At(batch, head, row) + block + thread];
    }
    const float top = OverBlock(score > most ? score : most, spare,
                                [](float a, float b) { return a > b ? a : b; });
    const float kept = expf(most - top);
    weights[thread] = expf(score - top);
    total =
        total * kept + OverBlock(weights[thread], spare, [](float a, float b) { return a + b; });
    most = top;
    for (int j = thread; j < p.width; j += threads) {
      float sum = own[j] * kept;
#pragma unroll 8
      for (int k = 0; k < min(threads, end - block); ++k)
        sum += weights[k] * Convert<float>(values[(cache + block + k) * p.width + j]);
      own[j] = sum;
    }
  }
  if (thread == 0) {
    own[p.width] = most;
    own[p.width + 1] = total;
  }
  if (pieces > 1 && !ArrivesLast(counters + blockIdx.x)) return;
  __syncthreads();

  const volatile float* const all = states + blockIdx.x * pieces * (p.width + 2);
  const auto of = [&](int other, int j) -> float { return all[other * (p.width + 2) + j]; };
  for (int other = 0; other < pieces; ++other)
    most = of(other, p.width) > most ? of(other, p.width) : most;
  const auto merged = [&](int j) {
    float sum = 0;
    for (int other = 0; other < pieces; ++other)
      sum += of(other, j) * expf(of(other, p.width) - most);
    return sum;
  };
  total = merged(p.width + 1) + (p.sinks != nullptr ? expf(p.sinks[head] - most) : 0);
  for (int j = thread; j < p.width; j += threads)
    result[blockIdx.x * p.width + j] = p.zeroes_nan && !(total > 0) ? 0 : merged(j) / total;
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_CACHE_CUH_
