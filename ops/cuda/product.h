#ifndef WEIR_OPS_CUDA_PRODUCT_H_
#define WEIR_OPS_CUDA_PRODUCT_H_

#include <cstdint>
#include <vector>

#include "weir/ops/cuda/epilogue.h"
#include "weir/ops/cuda/kernels/gemm_params.h"
#include "weir/ops/cuda/offer.h"

namespace weir::cuda {

// The dtype in which a product of this math reads its factors.
constexpr DType FactorsOf(Math math) {
  return math == Math::kFloat16 ? kFloat16 : math == Math::kBFloat16 ? kBFloat16 : kFloat32;
}

// Strided matrices within an array. All distances are in elements.
struct Matrices {
  Matrices Transposed() const { return {array, column_stride, row_stride, group_strides, start}; }

  Array array;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
  std::vector<int64_t> group_strides;
  int64_t start = 0;
};

// For each group, result = finishing(patches x filter). A row of the patches has the channels of
// each pixel under a window. The input has a row for each pixel, so with a 1x1 window this is a
// plain matrix product.
struct Product {
  int rows() const {
    return images * window.vertical.output.value() * window.horizontal.output.value();
  }
  int depth() const {
    return window.vertical.taps.value() * window.horizontal.taps.value() * channels;
  }

  Math math = Math::kFloat32;
  int images = 1;
  int channels = 1;  // There may be none.
  int columns = 1;
  Matrices input;
  Matrices filter;
  Matrices result;  // Its columns are adjacent, and it starts with its array.
  Shape groups = {};
  WindowParams window = {};
  Finishing finishing = {};
  bool groups_share_bias = true;  // Or else it has the columns of each in turn.
};

// Weir's kernel and cuBLASLt's, for a product with a 1x1 window.
Candidates OfferPlainProduct(const Problem& problem, const GpuContext& context,
                             const Product& product);

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_PRODUCT_H_
