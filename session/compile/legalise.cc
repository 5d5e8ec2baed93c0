#include "weir/session/compile/legalise.h"

#include <algorithm>

#include "weir/graph/builder.h"
#include "weir/session/compile/schedule.h"

namespace weir {

bool Runs(Runtime& runtime, DeviceType device, const Node& node) {
  if (node.inputs.empty() || node.op->traits.view || IsHostStep(node)) return true;
  std::vector<Operand> inputs(node.inputs.size());
  std::ranges::transform(node.inputs, inputs.begin(), &Value::operand);
  Problem problem = Problem::Of(node.op->name, node.params, std::move(inputs), node.outputs);
  problem.compute = node.op->compute;
  const bool on_host = std::ranges::count(problem.operands, kString, &Operand::dtype) != 0;
  return (device == kCpu || !on_host) && runtime.device(device)->Supports(problem);
}

bool IsLegal(Runtime& runtime, const Node& node) {
  const bool on_cpu = runtime.WantedDevice(node) == kCpu || ConstantFolder::CanFold(node) ||
                      !runtime.OpenGpu().ok();
  return Runs(runtime, on_cpu ? kCpu : kGpu, node);
}

Edit Widen(Runtime& runtime, const Node& node) {
  const auto wide = [](DType dtype) { return RowOf(dtype).computed_in; };
  const auto is_narrow = [&](Value input) { return wide(input.dtype()) != input.dtype(); };
  if (std::ranges::none_of(node.inputs, is_narrow) || Runs(runtime, kCpu, node) ||
      IsLegal(runtime, node)) {
    return {};
  }
  const auto cast = runtime.backend().cast;
  std::vector<Input> inputs;
  inputs.reserve(node.inputs.size());
  for (const Value& input : node.inputs) {
    inputs.emplace_back(is_narrow(input) ? cast(input.output(), wide(input.dtype()))
                                         : input.output());
  }
  Edit outputs =
      AllOutputs(AddNodeLike(node, inputs, node.attrs), static_cast<int>(node.outputs.size()));
  for (size_t i = 0; i < outputs.size(); ++i) {
    const DType dtype = node.outputs[i].dtype;
    if (outputs[i].dtype() != dtype) outputs[i] = cast(outputs[i], dtype);
  }
  return outputs;
}

bool MustDecompose(Runtime& runtime, const Node& node) {
  return node.op->decompose != nullptr && !IsLegal(runtime, node);
}

}  // namespace weir
