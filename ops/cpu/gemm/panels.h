// Packing the constant second factors of products.

#ifndef WEIR_OPS_CPU_GEMM_PANELS_H_
#define WEIR_OPS_CPU_GEMM_PANELS_H_

#include <cstdint>
#include <memory>
#include <string>

#include "weir/core/constant.h"
#include "weir/core/os/thread_pool.h"
#include "weir/ops/geometry/product.h"

namespace weir::cpu {

// The matrices of `b` as panels, with a row of `size` floats for each. In `b` they follow one
// another, or lie side by side if a row of `b` is longer than one of theirs.
Result<Tensor> CopyToPanels(const Constant& b, const ProductGeometry& geometry, int64_t size,
                            ThreadPool& pool);

// What tells one such form of a constant from another.
std::string PanelsKey(const ProductGeometry& geometry);

// The same with no room to spare, in a form that all who ask share.
Result<std::shared_ptr<const Tensor>> PackPanels(const Constant& b, const ProductGeometry& geometry,
                                                 ThreadPool& pool);

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_GEMM_PANELS_H_
