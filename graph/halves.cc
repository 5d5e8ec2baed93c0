#include "weir/graph/halves.h"

#include "weir/core/dtype_table.h"

namespace weir {
namespace {

bool ComesOf(DType half, Value value, int& steps_left) {
  const Node& node = *value.node;
  if (node.Is("Cast")) return node.inputs[0].dtype() == half;
  bool any = false;
  for (const Value& input : node.inputs) {
    if (input.constant() || !kFloats.contains(input.dtype())) continue;
    if (--steps_left < 0) return false;
    if (!ComesOf(half, input, steps_left)) return false;
    any = true;
  }
  return any;
}

}  // namespace

bool ReturnsToHalves(const Node& cast) {
  if (!cast.Is("Cast") || !cast.inferred || cast.inputs[0].dtype() != kFloat32 ||
      !kHalves.contains(cast.outputs[0].dtype))
    return false;
  int steps_left = 64;
  return ComesOf(cast.outputs[0].dtype, cast.inputs[0], steps_left);
}

}  // namespace weir
