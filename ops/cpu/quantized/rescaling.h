// What a fused group does to the sums of a product of integers.

#ifndef WEIR_OPS_CPU_QUANTIZED_RESCALING_H_
#define WEIR_OPS_CPU_QUANTIZED_RESCALING_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "weir/core/kernel.h"
#include "weir/core/problem.h"
#include "weir/ops/cpu/gemm/layer.h"
#include "weir/ops/cpu/simd/byte_loops.h"

namespace weir::cpu {

// Nothing, or a cast to float32 and then, as far as they come and in this order: scales and shifts
// by column, a residual, an activation, quantising, a residual in bytes with another quantising,
// and a table.
class Rescaling {
 public:
  // For the operations after the problem's first.
  static std::optional<Rescaling> Of(const Problem& problem);

  // The residual, if the result may take its place.
  std::optional<int> overwritten_input() const { return overwritten_; }

  // Works out one scale and one shift for each of `columns`, in room for that of every column.
  int64_t affine_bytes() const {
    return RoundedUp(2 * columns_ * int64_t{sizeof(float)}, kCacheLine);
  }
  void Compose(const KernelArgs& args, Stretch columns, float* affine) const;

  // Asks for the lines that Store is going to touch, which so arrive while the sums are made.
  void FetchAhead(const KernelArgs& args, Stretch rows, Stretch columns) const;

  // `values` has the sums of those `rows` and `columns` of the result. It may overwrite them.
  void Store(const KernelArgs& args, const float* affine, Strided<int32_t> values, Stretch rows,
             Stretch columns) const;

 private:
  class Parser;

  struct AffineStep {
    BinaryLoop apply;
    int input;
    bool by_column;  // Or else it is one number.
    bool multiplies;
  };

  bool RoundsAtOnce() const {
    return rounding_ && !term_ && sink_.activation == nullptr && !clamps_;
  }

  ByteLoops loops_ = FindByteLoops();
  BinaryLoop divide_ = FindBinaryLoop("RealDiv", kFloat32, Repeated::kSecond);
  int64_t columns_ = 0;
  bool casts_ = false;
  std::vector<AffineStep> steps_;
  std::optional<int> term_;
  Sink sink_;  // Without addresses.
  bool clamps_ = false;
  std::optional<Quantization> rounding_;
  std::optional<int> residual_input_;
  ByteResidual residual_;  // Likewise.
  std::optional<ByteTable> table_;
  std::optional<int> overwritten_;
};

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_QUANTIZED_RESCALING_H_
