#ifndef WEIR_OPS_FUSED_PROJECTIONS_H_
#define WEIR_OPS_FUSED_PROJECTIONS_H_

#include <optional>
#include <string>
#include <vector>

#include "weir/graph/output.h"
#include "weir/ops/geometry/params.h"

namespace weir {

// _Projections: products of one float32 input with several constant matrices. Its inputs are x,
// those of the norm, and each matrix with any bias. Only a rule makes it, for a device that has its
// kernel.
struct ProjectionsParams {
  struct Layer {
    bool transposed;
    bool has_bias;
  };

  std::optional<LayerNormParams> norm;  // Of x, first.
  int norm_inputs = 0;                  // None, a scale, or an offset too.
  std::vector<Layer> layers;
  std::string activation;  // The op that follows the first layer, if any.
  bool gated = false;      // Whether the one result is that of the first layer times the second's.
};

std::vector<Output> Projections(const std::vector<Input>& inputs, const ProjectionsParams& params);

}  // namespace weir

#endif  // WEIR_OPS_FUSED_PROJECTIONS_H_
