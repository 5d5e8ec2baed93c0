#ifndef WEIR_GRAPH_EVALUATE_H_
#define WEIR_GRAPH_EVALUATE_H_

#include <memory>
#include <vector>

#include "weir/core/device.h"
#include "weir/graph/op_def.h"

namespace weir {

// The constants that an op gives for constant inputs, or for inputs of known shapes if it reads no
// more. The outputs' shapes are known. A large result is computed only when somebody loads it.
Result<std::vector<ConstantPtr>> Evaluate(const std::shared_ptr<Device>& cpu, const OpDef& op,
                                          const Params& params, std::vector<Operand> inputs,
                                          const std::vector<Operand>& outputs);

}  // namespace weir

#endif  // WEIR_GRAPH_EVALUATE_H_
