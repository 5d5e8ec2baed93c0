#include "weir/session/compile/legalise.h"

#include <algorithm>

#include "weir/graph/builder.h"
#include "weir/graph/halves.h"
#include "weir/graph/hints.h"
#include "weir/session/compile/schedule.h"

namespace weir {
namespace {

DeviceType DeviceOf(Runtime& runtime, const Node& node) {
  const bool on_cpu = runtime.WantedDevice(node) == kCpu || ConstantFolder::CanFold(node) ||
                      !runtime.OpenGpu().ok();
  return on_cpu ? kCpu : kGpu;
}

bool Narrows(Runtime& runtime, const Node& node) {
  return runtime.device(DeviceOf(runtime, node))->NarrowingOf(node.op->name).kind !=
         Narrowing::kNone;
}

// The float32 value that `value` was rounded from, if it is only for its dtype that it was.
std::optional<Value> Unrounded(Value value) {
  const Node& cast = *value.node;
  if (!cast.Is("Cast") || cast.inputs[0].dtype() != kFloat32) return std::nullopt;
  // The user's own cast is needless only for a value that comes of that dtype anyway.
  const bool returns = cast.source != nullptr && ReturnsToHalves(*cast.source);
  const Node& made = DeclaredHalf(cast) || returns ? cast : *cast.inputs[0].node;
  const bool needless =
      (returns || DeclaredHalf(made) == value.dtype()) && !made.attrs.contains(kKeepsTiesHint);
  return needless ? std::optional(cast.inputs[0]) : std::nullopt;
}

bool MustWiden(Runtime& runtime, const Node& node) {
  if (node.Is("Cast")) return false;
  // An op that only moves elements goes with its input, so that no cast stands between the pieces
  // of a pattern.
  const auto goes_on = [](Value input) {
    return !kHalves.contains(input.dtype()) || Unrounded(input);
  };
  const OpTraits& traits = node.op->traits;
  const bool moves = traits.view || traits.shape_only || node.Is("Transpose") ||
                     node.op->moved_inputs.contains(0, static_cast<int>(node.inputs.size()));
  if (moves && std::ranges::all_of(node.inputs, goes_on)) return true;
  if (traits.view || (moves && node.op->decompose != nullptr)) return false;
  return Narrows(runtime, node) || (!Runs(runtime, kCpu, node) && !IsLegal(runtime, node));
}

}  // namespace

bool Runs(Runtime& runtime, DeviceType device, const Node& node) {
  if (node.inputs.empty() || node.op->traits.view || IsHostStep(node)) return true;
  std::vector<Operand> inputs(node.inputs.size());
  std::ranges::transform(node.inputs, inputs.begin(), &Value::operand);
  Problem problem = Problem::Of(node.op->name, node.params, std::move(inputs), node.outputs);
  problem.compute = node.op->compute;
  const bool on_host = std::ranges::any_of(problem.operands, [](const Operand& operand) {
    return operand.dtype == kString || operand.dtype == kComplex64;
  });
  return (device == kCpu || !on_host) && runtime.device(device)->Supports(problem);
}

bool IsLegal(Runtime& runtime, const Node& node) {
  return Runs(runtime, DeviceOf(runtime, node), node);
}

std::optional<DType> DeclaredHalf(const Node& node) {
  const Node* source = node.source;
  if (source == nullptr || source->outputs.empty() || source->Is("Cast")) return std::nullopt;
  const DType dtype = source->outputs[0].dtype;
  return kHalves.contains(dtype) ? std::optional(dtype) : std::nullopt;
}

Edit Widen(Runtime& runtime, const Node& node) {
  const auto is_half = [](Value input) { return kHalves.contains(input.dtype()); };
  if (std::ranges::none_of(node.inputs, is_half)) return {};
  if (node.Is("Cast") && node.outputs[0].dtype == kFloat32) {
    const std::optional<Value> wide = Unrounded(node.inputs[0]);
    return wide ? Edit{wide->output()} : Edit();
  }
  if (!MustWiden(runtime, node)) return {};
  const auto cast = runtime.backend().cast;
  std::vector<Input> inputs;
  inputs.reserve(node.inputs.size());
  for (const Value& input : node.inputs) {
    inputs.emplace_back(is_half(input) ? cast(input.output(), kFloat32) : input.output());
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
