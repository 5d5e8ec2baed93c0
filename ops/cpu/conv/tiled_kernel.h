// What the convolution kernels that are built on TileLoops share.
//
// Most pack their weights on each run, which costs little while those are small. So they suit
// training, in which oneDNN has to reorder the weights too.

#ifndef WEIR_OPS_CPU_CONV_TILED_KERNEL_H_
#define WEIR_OPS_CPU_CONV_TILED_KERNEL_H_

#include <algorithm>
#include <cstdint>
#include <memory>

#include "weir/core/kernel.h"
#include "weir/core/os/thread_pool.h"
#include "weir/ops/cpu/simd/elementwise_loops.h"
#include "weir/ops/cpu/simd/tile_loops.h"
#include "weir/ops/geometry/epilogue.h"
#include "weir/ops/geometry/window.h"

namespace weir::cpu {

class TiledKernel : public Kernel {
 public:
  static constexpr std::string_view kName = "weir:tiles";

  // It takes float32 in one group, with operands that are not empty and that 32 bits can index,
  // and with any epilogue.
  static bool Takes(const Problem& problem);

 protected:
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

  // The epilogue's bias, or null. Finish applies the rest to `count` outputs from `first` on.
  const float* Bias(const KernelArgs& args) const;
  void Finish(const KernelArgs& args, int64_t first, int64_t count) const;

  const WindowGeometry geometry_;
  ThreadPool& pool_;
  const TileLoops loops_ = FindTileLoops();
  const Epilogue epilogue_;

 private:
  UnaryLoop activation_ = nullptr;
};

// The kernel that forms every product, for a Conv2D or a gradient of one that TiledKernel takes.
// It needs no state.
std::unique_ptr<Kernel> MakeDirectConvolution(const Problem& problem, ThreadPool& pool);

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_CONV_TILED_KERNEL_H_
