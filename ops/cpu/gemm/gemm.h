// Matrix products in float32: the packing, blocking and threading around tile_loops.h.

#ifndef WEIR_OPS_CPU_GEMM_GEMM_H_
#define WEIR_OPS_CPU_GEMM_GEMM_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "weir/core/constant.h"
#include "weir/core/os/thread_pool.h"
#include "weir/ops/cpu/gemm/blocking.h"
#include "weir/ops/cpu/gemm/compact_weights.h"
#include "weir/ops/cpu/gemm/layer.h"
#include "weir/ops/cpu/gemm/paired_weights.h"
#include "weir/ops/cpu/gemm/pieces.h"
#include "weir/ops/cpu/simd/tile_loops.h"
#include "weir/ops/geometry/product.h"
#include "weir/ops/geometry/window.h"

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

// A batch of products.
struct GemmBatch {
  // Whether no size is zero, and 32 bits can index a block.
  bool Suits(const Blocking& blocking = {}) const;

  // Whether a constant second factor should be packed once. Not if it is so narrow that it would be
  // mostly padding: like any other, it is then packed as needed.
  bool ShouldPack(const Constant& b) const;

  // Whether it could then be packed for paired products.
  bool CanPair(const Constant* b) const;

  // Whether it is a list of dot products, unless its second factor is packed.
  bool IsThin() const;

  // The results of one matrix, the threads that are worth waking, and the tasks for each matrix
  // that give each of them as many.
  Grid Results() const;
  int64_t Threads(const ThreadPool& pool) const;
  int64_t TasksPerMatrix(const ThreadPool& pool) const;

  ProductGeometry geometry;
  int64_t matrices = 1;
  bool makes_a = false;  // Whether GemmOperands::make_a is given.
  bool alone = false;    // Whether its user shares out the work, and calls Gemm::RunPart.
};

// How a Gemm goes about its work. A rule decides what is not given.
struct GemmSchedule {
  Blocking blocking;
  std::optional<bool> by_rows;  // Whether the outermost loop is over the rows, or the columns.
  std::optional<bool> copies_a;
  Split split = Split::kGrid;  // kDepth is only for a single matrix that is not thin.
  bool paired = false;         // Only if the batch can be. Nothing above then applies.
};

// How many threads are worth waking for `matrices` products with results like `grid`.
int64_t ThreadsFor(const Grid& grid, int64_t depth, const ThreadPool& pool, int64_t matrices = 1);

// Whether a convolution is one product of its pixels and its filter, and that product.
bool IsPointwise(const WindowGeometry& geometry);
ProductGeometry PointwiseProduct(const WindowGeometry& geometry);

// A batch of products with its work split fixed. Making one takes about a microsecond. The bits of
// the result depend on how the depth is cut, but not on the number of threads that share the rest,
// nor with packed weights on the other rows.
class Gemm {
 public:
  Gemm(const GemmBatch& batch, ThreadPool& pool, const GemmSchedule& schedule = {});

  // Takes the second factors from `b`, in a packed form that every row count shares, and as small
  // as any Encoding allows. False if the batch should not pack them.
  Result<bool> Pack(const Constant& b);

  // Whether it unpacks compact weights to floats, a block at a time.
  bool Widens() const { return compact_ && !InPlace(); }

  size_t scratch_bytes() const;

  void Run(absl::FunctionRef<GemmOperands(int64_t matrix)> operands, void* scratch) const;

  // Some of the results of one matrix, on this thread. The columns begin with a panel.
  void RunPart(const GemmOperands& operands, Stretch rows, Stretch columns, float* scratch) const {
    Scratch own = {scratch};
    RunTask(operands, {rows, slices_[0], columns}, own);
  }

 private:
  using Scratch = PairedWeights::Scratch;

  struct Task {
    Stretch rows;
    Stretch depth;
    Stretch columns;
  };

  void Share(const Grid& grid);
  void CutIntoPieces();

  bool ByDots() const { return packed_ == nullptr && !compact_ && batch_.IsThin(); }
  // Whether compact weights are multiplied as they are, or else widened a block at a time.
  bool InPlace() const {
    return compact_ && !across_ && (compact_->rounds() || grid_.rows.length <= kThinRows);
  }
  bool CopiesA() const;
  bool PacksB() const;
  int64_t ScratchForB() const;
  int64_t ScratchFloats() const;  // For each thread.
  Strided<float> PartialSums(void* scratch, int64_t slice) const;

  void CopyA(const GemmOperands& operands, Stretch rows, Stretch depth, Strided<float> to) const;
  Indexed BlockOfA(const GemmOperands& operands, Stretch rows, Stretch depth, float* scratch) const;
  Panels BlockOfB(const GemmOperands& operands, Stretch depth, Stretch columns,
                  float* scratch) const;
  Panels WidenAcross(Stretch depth, Stretch columns, float* scratch) const;
  Cut PartsOf(Stretch depth) const;
  Strided<const float> MatrixOfB(const GemmOperands& operands) const;
  void Multiply(const Indexed& a, const Panels& b, Stretch depth, const Task& task,
                const Sink& sink) const;
  void RunTask(const GemmOperands& operands, const Task& task, Scratch& scratch) const;
  void RunDots(const GemmOperands& operands, const Task& task) const;
  void RunInPlace(const GemmOperands& operands, const Task& task, float* scratch) const;
  void RunPaired(const GemmOperands& operands, const Task& task, Scratch& scratch) const;
  void RunByColumns(const GemmOperands& operands, const Task& task, float* scratch) const;
  void RunByRows(const GemmOperands& operands, const Task& task, float* scratch) const;
  void AddSlices(const Sink& sink, void* scratch) const;

  const GemmBatch batch_;
  GemmSchedule schedule_;
  ThreadPool& pool_;
  const TileLoops loops_ = FindTileLoops();
  std::shared_ptr<const Tensor> packed_;
  std::optional<PairedWeights> paired_;
  std::optional<CompactWeights> compact_;
  // Whether those were packed for the transpose, as for the layer whose gradient this product is.
  bool across_ = false;

  Grid grid_;   // Of each matrix.
  Cut slices_;  // Of the depth, among the threads.
  PiecedGrid pieces_;
  int parts_;

  int64_t block_depth_;
  std::vector<int32_t> row_offsets_;    // Of a block of the first factor.
  std::vector<int32_t> depth_offsets_;  // Empty if its rows are dense.
};

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_GEMM_GEMM_H_
