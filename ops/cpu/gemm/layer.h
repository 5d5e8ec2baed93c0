// A product or a convolution within a fused group, and what the group does to its sums.

#ifndef WEIR_OPS_CPU_GEMM_LAYER_H_
#define WEIR_OPS_CPU_GEMM_LAYER_H_

#include <cstdint>
#include <optional>
#include <span>

#include "weir/core/kernel.h"
#include "weir/core/problem.h"
#include "weir/ops/cpu/simd/elementwise_loops.h"
#include "weir/ops/cpu/simd/tile_loops.h"
#include "weir/ops/fused/layer_ops.h"
#include "weir/ops/geometry/epilogue.h"
#include "weir/ops/geometry/window.h"

namespace weir::cpu {

// The upper bound of an activation that clamps from 0 up to one.
std::optional<float> CeilingOf(Activation activation);

// Where a matrix of sums goes: c = activation(epilogue(sums)).
struct Sink {
  // With no addresses, for an operation that is an Activation.
  static Sink Applying(const Operation& activation);

  Sink From(int64_t row, int64_t column) const;

  // For one of the parts that long sums are taken in. The first adds the terms, which may be in
  // `c`, and the last clamps.
  TileEpilogue EpilogueOfPart(bool first, bool last) const;

  void Activate(int64_t rows, int64_t columns) const;

  Strided<float> c;
  TileEpilogue epilogue;
  UnaryLoop activation = nullptr;  // For one that is not a clamp.
  float alpha = 0;
};

// The operations that follow a product: an epilogue, and then perhaps a _Place.
class Ending {
 public:
  // `operations` starts with the product.
  static std::optional<Ending> Of(const Problem& problem, std::span<const Operation> operations);

  bool adds_residual() const { return epilogue_.residual.has_value(); }
  int64_t channels() const { return placement_.channels; }  // Of output 0.
  bool places() const { return placement_.channels != columns_; }

  // The input that output 0 must take over, if any. A kernel that stores no sum before it has read
  // the same place of the residual may ask for that too.
  std::optional<int> Overwritten(bool residual_too) const;

  // For all the results, in output 0.
  Sink In(const KernelArgs& args) const;

  // For those from `row` and `column` on, which are not the group's, and go to `c`.
  Sink Into(const KernelArgs& args, Strided<float> c, int64_t row, int64_t column) const;

 private:
  Sink sink_;  // Without addresses.
  Epilogue epilogue_;
  int64_t columns_ = 0;
  Placement placement_{};
  std::optional<int> wide_;
  bool residual_expires_ = false;
};

// A float32 convolution with a constant filter. No operand is empty, and 32 bits can index each.
struct Layer {
  // `operations` starts with the convolution.
  static std::optional<Layer> Of(const Problem& problem, std::span<const Operation> operations);

  WindowGeometry geometry;
  int filter;  // Among the problem's inputs.
  Ending ending;
};

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_GEMM_LAYER_H_
