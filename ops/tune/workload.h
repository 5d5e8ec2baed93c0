#ifndef WEIR_OPS_TUNE_WORKLOAD_H_
#define WEIR_OPS_TUNE_WORKLOAD_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "weir/core/problem.h"
#include "weir/ops/geometry/epilogue.h"
#include "weir/ops/geometry/window.h"

namespace weir::tune {

// Each has profiles of its own. A 1x1 convolution with no stride is a product.
enum class Kind : uint8_t { kProduct, kConvolution };

inline constexpr Kind kKinds[] = {Kind::kProduct, Kind::kConvolution};

constexpr std::string_view NameOf(Kind kind) {
  return kind == Kind::kProduct ? "product" : "convolution";
}

// All of a float32 matrix product or Conv2D that the speed of its kernels depends on.
struct Workload {
  // For a problem with one of those, and with what is fused around it.
  static std::optional<Workload> Of(const Problem& problem, int threads);

  // A batch of matrices is a batch of images that are one pixel wide.
  static WindowGeometry Matrices(int64_t count, int64_t rows, int64_t depth, int64_t columns);

  Kind kind() const;

  // As a batch of products.
  int64_t matrices() const { return convolves ? 1 : geometry.batch; }
  int64_t rows() const { return (convolves ? geometry.batch : 1) * geometry.out_pixels(); }
  int64_t depth() const { return geometry.taps() * geometry.in_channels / geometry.groups; }
  int64_t columns() const { return geometry.out_channels; }
  double multiply_adds() const {
    return static_cast<double>(matrices() * rows() * columns()) * static_cast<double>(depth());
  }

  // "1x56x56x64 by 3x3x128, pad 1 1 1 1" or "128x384 by 384x1536".
  std::string Sizes() const;

  // The sizes and all the rest.
  std::string ToString() const;

  WindowGeometry geometry;
  bool convolves = false;
  bool transpose_a = false;
  bool transpose_b = false;
  int64_t weights = 0;   // The elements of the second factor.
  bool constant = true;  // Whether that is.
  bool prologue = false;
  bool bias = false;
  bool residual = false;
  Activation activation = Activation::kNone;
  int threads = 1;
};

}  // namespace weir::tune

#endif  // WEIR_OPS_TUNE_WORKLOAD_H_
