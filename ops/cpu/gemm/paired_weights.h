// A constant second factor for the paired products of paired_loops.h.

#ifndef WEIR_OPS_CPU_GEMM_PAIRED_WEIGHTS_H_
#define WEIR_OPS_CPU_GEMM_PAIRED_WEIGHTS_H_

#include <cstdint>
#include <memory>

#include "absl/functional/function_ref.h"
#include "weir/core/constant.h"
#include "weir/core/kernel.h"
#include "weir/core/os/thread_pool.h"
#include "weir/ops/cpu/gemm/layer.h"
#include "weir/ops/cpu/simd/paired_loops.h"
#include "weir/ops/geometry/product.h"

namespace weir::cpu {

// A matrix as panels, followed by what balancing found of it. Its depth is taken in blocks, which
// are balanced apart.
class PairedWeights {
 public:
  // Whether such a matrix is large enough to pay for balancing the other factor, and has no smaller
  // form.
  static bool Suit(const Constant& b, int64_t depth, int64_t columns);

  // All who ask alike share the packed form.
  static Result<PairedWeights> Pack(const Constant& b, const ProductGeometry& geometry,
                                    ThreadPool& pool);

  // False if the weights are so uneven that pairing might round too much, or are as coarse as
  // integers, whose sums may be meant to be exact. They are then ordinary panels.
  bool pairs() const { return data()[verdict_] != 0; }
  const std::shared_ptr<const Tensor>& panels() const { return packed_; }

  // Gives some dense rows and columns of the first factor. It may write them in the room provided.
  using Reader =
      absl::FunctionRef<Strided<const float>(Stretch rows, Stretch depth, Strided<float> room)>;

  // What a thread keeps from one call to the next.
  struct Scratch {
    float* floats;
    Stretch balanced{};  // The rows that are in it. They must be forgotten if the factor changes.
  };
  int64_t ScratchFloats(int64_t rows) const;
  int64_t most_rows() const;  // That it holds.

  // Some of the results, on this thread. `sink` starts at the first of them.
  void Multiply(Reader read, Stretch rows, Stretch columns, const Sink& sink,
                Scratch& scratch) const;

 private:
  PairedWeights(int64_t depth, int64_t columns);

  float* data() const { return const_cast<float*>(static_cast<const float*>(packed_->data())); }
  Panels PanelsIn(float* matrix, Stretch depth, Stretch columns) const;
  ColumnTerms TermsIn(float* matrix, int64_t block) const;
  BalancedRows BlockIn(const Scratch& scratch, int64_t block) const;
  bool Balance(float* matrix, ThreadPool& pool) const;

  TileLoops tiles_ = FindTileLoops();
  PairedLoops loops_ = FindPairedLoops();
  Cut blocks_;
  int64_t columns_;
  // Where these lie, after the panels.
  int64_t row_scales_;
  int64_t terms_;
  int64_t verdict_;
  std::shared_ptr<const Tensor> packed_;
};

// Offers the last candidate's kernel once more, with paired products: before it where they are
// faster, and otherwise among the unsuited.
void AddPairedTwin(Candidates& candidates, decltype(Candidate::prepare) prepare);

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_GEMM_PAIRED_WEIGHTS_H_
