#include "weir/ops/same_size.h"

#include <algorithm>
#include <set>
#include <string_view>
#include <tuple>

#include "weir/ops/matmul.h"
#include "weir/ops/reduce.h"
#include "weir/ops/window_ops.h"

namespace weir {
namespace {

// Longer than any usual residual block. It keeps the work linear in the size of the graph.
constexpr int kMostSteps = 128;

// The size of a value with a known rank along one of its axes.
struct Size {
  Value value;
  int axis;

  friend bool operator<(const Size& a, const Size& b) {
    return std::tie(a.value.node->id, a.value.index, a.axis) <
           std::tie(b.value.node->id, b.value.index, b.axis);
  }
};

// Adds the sizes that may decide a broadcast one. False if a rank is unknown.
bool AddBroadcastSizes(std::span<const Value> operands, int from_end, std::set<Size>& sizes) {
  for (const Value& operand : operands) {
    if (!operand.shape().has_rank()) return false;
    const int axis = operand.shape().rank() + from_end;
    if (axis >= 0 && operand.shape()[axis] != 1) sizes.insert({operand, axis});
  }
  return true;
}

bool IsOneOf(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::count(ops, node.op_name) != 0;
}

// Whether an unknown size of the node's first output is that of its first input along that axis.
bool PassesOn(const Node& node, int axis) {
  if (node.op->infer == InferLikeInput || node.op_name.starts_with("FusedBatchNorm") ||
      IsOneOf(node, {"BiasAdd", "EnsureShape", "LogSoftmax", "Softmax"})) {
    return true;
  }
  if (IsOneOf(node, {"Max", "Mean", "Min", "Sum"})) {
    return node.params.as<ReduceOptions>().keep_dims && node.inputs[1].constant();
  }
  if (node.Is("MatMul")) return axis == 0 && !node.params.as<MatMulOptions>().transpose_a;
  const WindowSignature* window = SignatureOf(node.op_name);
  return axis == 0 && window != nullptr && window->op == window->family;
}

// The inputs, or the tensor whose shape it was given, that have this size of the node's output.
std::span<const Value> SourcesOf(const Node& node, int axis) {
  if (node.op == &kIfTrainingOp) return node.inputs;
  if (PassesOn(node, axis)) return std::span(node.inputs).first(1);
  if (!IsOneOf(node, {"Fill", "RandomStandardNormal", "RandomUniform"})) return {};
  const Node* sizes = node.inputs[0].node;
  while (sizes->op == &kIdentityOp) sizes = sizes->inputs[0].node;
  return sizes->Is("Shape") ? std::span(sizes->inputs) : std::span<const Value>();
}

// Adds sizes such that, if they are all equal, `size` equals them too. False if it knows of none.
bool AddSources(const Size& size, std::set<Size>& sizes) {
  const Node& node = *size.value.node;
  const int rank = size.value.shape().rank();
  if (size.value.shape()[size.axis] != kAny || size.value.index != 0) return false;
  if (node.op->traits.elementwise) return AddBroadcastSizes(node.inputs, size.axis - rank, sizes);
  const std::span<const Value> sources = SourcesOf(node, size.axis);
  for (const Value& source : sources) {
    if (source.shape().rank() != rank) return false;
    sizes.insert({source, size.axis});
  }
  return !sources.empty();
}

}  // namespace

// The newest size is replaced by its sources until only one is left, which is where the paths meet.
bool SetsBroadcastSize(Value x, std::span<const Value> operands, int axis) {
  std::set<Size> sizes = {{x, x.shape().rank() + axis}};
  if (!AddBroadcastSizes(operands, axis, sizes)) return false;
  for (int step = 0; step < kMostSteps && sizes.size() > 1; ++step) {
    const Size newest = sizes.extract(std::prev(sizes.end())).value();
    if (!AddSources(newest, sizes)) return false;
  }
  return sizes.size() == 1;
}

}  // namespace weir
