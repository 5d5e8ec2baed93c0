// What the kernels that are built on TileLoops share.
//
// They pack their weights on each run, which costs little while those are small. So they suit
// training, where oneDNN would reorder the weights too, and layers with few channels.

#ifndef WEIR_OPS_CPU_TILED_KERNEL_H_
#define WEIR_OPS_CPU_TILED_KERNEL_H_

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <vector>

#include "weir/core/kernel.h"
#include "weir/core/problem.h"
#include "weir/core/thread_pool.h"
#include "weir/ops/cpu/elementwise_loops.h"
#include "weir/ops/cpu/tile_loops.h"
#include "weir/ops/epilogue.h"

namespace weir::cpu {

// Whether the problem is in float32, with operands that are not empty and that 32 bits can index.
bool SuitsTiles(const Problem& problem);

// Moves the last candidate to the front.
inline void PreferLast(Candidates& candidates) {
  std::rotate(candidates.begin(), candidates.end() - 1, candidates.end());
}

// The offsets that nested loops reach, in order. The outermost loop comes first.
struct Steps {
  int64_t count;
  int64_t stride;
};
std::vector<int32_t> OffsetsOf(std::initializer_list<Steps> loops);

class TiledKernel : public Kernel {
 public:
  static constexpr std::string_view kName = "weir:tiles";

 protected:
  // The problem's operations after the first are an epilogue.
  TiledKernel(const Problem& problem, ThreadPool& pool);

  // Splits `count` items, each of which takes `work` multiply-adds.
  WorkSplit Split(int64_t count, int64_t work) const;

  // An array of floats in the scratch, of which there may be a copy for each part of a split.
  struct Buffer {
    float* In(const KernelArgs& args, int part = 0) const {
      return static_cast<float*>(args.scratch) + offset + part * stride;
    }

    int64_t offset = 0;
    int64_t stride = 0;
  };
  Buffer Reserve(int64_t floats, int copies = 1);

  // What the sums for the output's columns from `column` on start from.
  Strided<const float> Bias(const KernelArgs& args, int64_t column = 0) const;

  // Applies the rest of the epilogue to `count` elements of the output, from `first` on.
  void Finish(const KernelArgs& args, int64_t first, int64_t count) const;

  ThreadPool& pool_;
  const TileLoops loops_ = FindTileLoops();
  const Epilogue epilogue_;

 private:
  UnaryLoop activation_ = nullptr;
};

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_TILED_KERNEL_H_
