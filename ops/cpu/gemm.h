// Matrix products in float32: the packing, blocking and threading around tile_loops.h.

#ifndef WEIR_OPS_CPU_GEMM_H_
#define WEIR_OPS_CPU_GEMM_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "weir/core/constant.h"
#include "weir/core/thread_pool.h"
#include "weir/ops/cpu/cut.h"
#include "weir/ops/cpu/elementwise_loops.h"
#include "weir/ops/cpu/tile_loops.h"
#include "weir/ops/product.h"
#include "weir/ops/window.h"

namespace weir::cpu {

// c = activation(epilogue(a * b)), for one matrix of a batch.
struct GemmOperands {
  const float* a = nullptr;
  const float* b = nullptr;  // The first matrix of its batch. It is not read if it was packed.
  int64_t b_matrix = 0;
  Strided<float> c;
  TileEpilogue epilogue;
  UnaryLoop activation = nullptr;
  float alpha = 0;
};

// Whether a convolution is one product of its pixels and its filter, and that product.
bool IsPointwise(const WindowGeometry& geometry);
ProductGeometry PointwiseProduct(const WindowGeometry& geometry);

// The matrices of `b` as panels, in a form that all who ask share. It has a row for each.
Result<std::shared_ptr<const Tensor>> PackPanels(const Constant& b, const ProductGeometry& geometry,
                                                 ThreadPool& pool);

// A batch of products with its work split fixed. Making one takes about a microsecond. The bits of
// the result do not depend on the number of threads, nor with packed weights on the other rows.
class Gemm {
 public:
  // Whether no size is zero, and 32 bits can index a block.
  static bool Takes(const ProductGeometry& geometry);

  Gemm(const ProductGeometry& geometry, int64_t matrices, ThreadPool& pool);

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

  Indexed BlockOfA(const float* a, Stretch rows, Stretch depth, float* scratch) const;
  Panels BlockOfB(const GemmOperands& operands, Stretch depth, Stretch columns,
                  float* scratch) const;
  Strided<const float> MatrixOfB(const GemmOperands& operands) const;
  void RunDots(const GemmOperands& operands, Stretch rows, Stretch columns) const;
  void RunTiles(const GemmOperands& operands, Stretch rows, Stretch columns, float* scratch) const;

  const ProductGeometry geometry_;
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
