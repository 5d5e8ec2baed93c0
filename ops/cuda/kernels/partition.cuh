// DynamicPartition and DynamicStitch. Neither result depends on the order in which threads run.
#ifndef WEIR_OPS_CUDA_KERNELS_PARTITION_CUH_
#define WEIR_OPS_CUDA_KERNELS_PARTITION_CUH_

#include "weir/ops/cuda/kernels/intrinsics.cuh"
#include "weir/ops/cuda/kernels/pack.cuh"
#include "weir/ops/cuda/kernels/params.h"

namespace weir::cuda {

// A warp for each chunk numbers its rows within their parts. `counts` is [part][chunk] and starts
// as zeros. `first_bad` starts as all ones.
__global__ void RankRows(const PartitionParams p, const int* partitions, int* ranks, int* counts,
                         unsigned* first_bad) {
  const int chunk = GlobalThread() / 32;
  const int lane = threadIdx.x % 32;
  AwaitPreviousKernel();
  if (chunk >= p.chunks) return;
  const int begin = chunk * p.chunk.value();
  const int end = begin + min(p.chunk.value(), p.rows - begin);
  for (int first = begin; first < end; first += 32) {
    const int row = first + lane;
    const int part = row < end ? partitions[row] : -1;
    const bool valid = part >= 0 && part < p.parts;
    if (row < end && !valid) atomicMin(first_bad, static_cast<unsigned>(row));
    const int earlier = valid ? counts[part * p.chunks + chunk] : 0;
    const unsigned peers = __match_any_sync(~0U, part);
    __syncwarp();  // All have read their counts.
    if (valid) {
      const int rank = earlier + __popc(peers & ((1U << lane) - 1));
      ranks[row] = rank;
      if (peers >> lane == 1) counts[part * p.chunks + chunk] = rank + 1;
    }
    __syncwarp();
  }
}

// A warp for each part replaces its counts by the rows in earlier chunks.
__global__ void SumCounts(const PartitionParams p, int* counts, int* totals) {
  const int part = GlobalThread() / 32;
  const int lane = threadIdx.x % 32;
  AwaitPreviousKernel();
  if (part >= p.parts) return;
  counts += part * p.chunks;
  int total = 0;
  for (int chunk = lane; chunk - lane < p.chunks; chunk += 32) {
    const int own = chunk < p.chunks ? counts[chunk] : 0;
    int sum = own;
    for (int distance = 1; distance < 32; distance *= 2) {
      const int before = __shfl_up_sync(~0U, sum, distance);
      if (lane >= distance) sum += before;
    }
    if (chunk < p.chunks) counts[chunk] = total + sum - own;
    total += __shfl_sync(~0U, sum, 31);
  }
  if (lane == 0) totals[part] = total;
}

// A thread for each element of the data.
template <typename T>
__global__ void Distribute(const PartitionParams p, const T* data, const int* partitions,
                           const int* ranks, const int* counts, T* const* outputs) {
  const auto [row, column] = p.width.Divide(GlobalThread());
  AwaitPreviousKernel();
  if (row >= p.rows) return;
  const int part = partitions[row];
  const int place = counts[part * p.chunks + p.chunk.Divide(row).quotient] + ranks[row];
  outputs[part][place * p.width.value() + column] = data[GlobalThread()];
}

// The output of a stitch can be far larger than its scratch, so the owners of its rows are kept in
// a hash table. Dense rows each have a slot to themselves. This finds a row's slot, or takes one.
inline StitchSlot& SlotOf(int row, StitchSlot* slots, int bits) {
  const unsigned mask = (1U << bits) - 1;
  for (unsigned at = row + (static_cast<unsigned>(row) >> bits) * 0x9e3779b1U;; ++at) {
    StitchSlot& slot = slots[at & mask];
    if (slot.row == row) return slot;
    const int held = atomicCAS(&slot.row, -1, row);
    if (held == -1 || held == row) return slot;
  }
}

// A thread for each index of one list. The last to name a row owns it.
__global__ void ClaimRows(const StitchParams p, const int* indices, StitchSlot* slots,
                          StitchSummary* summary) {
  const int i = GlobalThread();
  AwaitPreviousKernel();
  if (i >= p.rows) return;
  const int row = indices[i];
  if (row < 0) {
    atomicMin(&summary->first_negative, static_cast<unsigned>(p.first + i));
    return;
  }
  atomicMax(&SlotOf(row, slots, p.slot_bits).owner, p.first + i);
  if (row > summary->last_row) atomicMax(&summary->last_row, row);
}

// A thread for each element of one list's data.
template <typename T>
__global__ void Stitch(const StitchParams p, const int* indices, const T* data, StitchSlot* slots,
                       T* output) {
  const auto [i, column] = p.width.Divide(GlobalThread());
  AwaitPreviousKernel();
  if (i >= p.rows) return;
  const int row = indices[i];
  if (SlotOf(row, slots, p.slot_bits).owner != p.first + i) return;
  output[static_cast<long long>(row) * p.width.value() + column] = data[GlobalThread()];
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_PARTITION_CUH_
