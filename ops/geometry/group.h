#ifndef WEIR_OPS_GEOMETRY_GROUP_H_
#define WEIR_OPS_GEOMETRY_GROUP_H_

#include <vector>

#include "weir/core/problem.h"

namespace weir {

// One operation of a fused group, as a problem of its own.
inline Problem Alone(const Problem& group, const Operation& operation) {
  std::vector<Operand> inputs, outputs;
  for (const int input : operation.inputs) inputs.push_back(group.operands[input]);
  for (const int output : operation.outputs) outputs.push_back(group.operands[output]);
  return Problem::Of(operation.op, operation.params, std::move(inputs), outputs);
}

}  // namespace weir

#endif  // WEIR_OPS_GEOMETRY_GROUP_H_
