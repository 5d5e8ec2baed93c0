// Matrix products in float32: the packing, blocking and threading around tile_loops.h.

#ifndef WEIR_OPS_CPU_GEMM_H_
#define WEIR_OPS_CPU_GEMM_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "weir/core/constant.h"
#include "weir/core/thread_pool.h"
#include "weir/ops/cpu/cut.h"
#include "weir/ops/cpu/layer.h"
#include "weir/ops/cpu/tile_loops.h"
#include "weir/ops/product.h"
#include "weir/ops/window.h"

namespace weir::cpu {

// The factors of one matrix of a batch, and where their product goes.
struct GemmOperands {
  const float* a = nullptr;
  const float* b = nullptr;  // The first matrix of its batch. It is not read if it was packed.
  int64_t b_matrix = 0;
  Sink sink;
  // For a Gemm that makes its first factor: writes those rows and columns of it.
  std::optional<absl::FunctionRef<void(Stretch, Stretch, Strided<float>)>> make_a;
};

// The largest blocks that a product is taken in. One of the first factor, of up to 256 KiB, stays
// in L2 while the panels of the second pass by it.
struct Blocking {
  int64_t rows = 132;
  int64_t depth = 512;
  int64_t columns = 256;
};

// How many threads are worth waking for `matrices` products with results like `grid`.
int64_t ThreadsFor(const Grid& grid, int64_t depth, const ThreadPool& pool, int64_t matrices = 1);

// Whether a convolution is one product of its pixels and its filter, and that product.
bool IsPointwise(const WindowGeometry& geometry);
ProductGeometry PointwiseProduct(const WindowGeometry& geometry);

// The matrices of `b` as panels, in a form that all who ask share. It has a row for each. They
// follow one another, or lie side by side if a row of `b` is longer than one of theirs.
Result<std::shared_ptr<const Tensor>> PackPanels(const Constant& b, const ProductGeometry& geometry,
                                                 ThreadPool& pool);

// A batch of products with its work split fixed. Making one takes about a microsecond. The bits of
// the result do not depend on the number of threads, nor with packed weights on the other rows.
class Gemm {
 public:
  // Whether no size is zero, and 32 bits can index a block.
  static bool Takes(const ProductGeometry& geometry);

  Gemm(const ProductGeometry& geometry, int64_t matrices, ThreadPool& pool, bool makes_a = false);

  // Takes the second factors from `b`, in a packed form that every row count shares. False if they
  // are so narrow that it would be mostly padding. Like any others, they are then packed as needed.
  Result<bool> Pack(const Constant& b);

  size_t scratch_bytes() const { return tasks_.parts() * ScratchFloats() * sizeof(float); }

  void Run(absl::FunctionRef<GemmOperands(int64_t matrix)> operands, void* scratch) const;

 private:
  void ShareOut(int64_t matrices);
  bool ByDots() const;
  bool CopiesA() const;
  bool PacksB() const;
  int64_t ScratchForB() const;
  int64_t ScratchFloats() const;

  Indexed BlockOfA(const GemmOperands& operands, Stretch rows, Stretch depth, float* scratch) const;
  Panels BlockOfB(const GemmOperands& operands, Stretch depth, Stretch columns,
                  float* scratch) const;
  Strided<const float> MatrixOfB(const GemmOperands& operands) const;
  void RunDots(const GemmOperands& operands, Stretch rows, Stretch columns) const;
  void Multiply(const Indexed& a, const Panels& b, int64_t part, const Sink& sink) const;
  void RunByColumns(const GemmOperands& operands, Stretch rows, Stretch columns,
                    float* scratch) const;
  void RunByRows(const GemmOperands& operands, Stretch rows, Stretch columns, float* scratch) const;

  const ProductGeometry geometry_;
  const bool makes_a_;
  const Blocking blocking_;
  ThreadPool& pool_;
  const TileLoops loops_ = FindTileLoops();
  std::shared_ptr<const Tensor> packed_;

  Grid grid_;  // Of each matrix.
  WorkSplit tasks_;

  Cut depth_;
  std::vector<int32_t> row_offsets_;    // Of a block of the first factor.
  std::vector<int32_t> depth_offsets_;  // Empty if its rows are dense.
};

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_GEMM_H_
