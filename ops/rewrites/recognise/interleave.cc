#include "weir/ops/fused/layer_ops.h"
#include "weir/ops/gather.h"
#include "weir/ops/geometry/axes.h"
#include "weir/ops/rewrites/match.h"
#include "weir/ops/rewrites/positions.h"
#include "weir/ops/rewrites/recognise/rules.h"

namespace weir {
namespace {

bool IsLastAxis(Value axis, int rank) {
  const std::optional<std::vector<int64_t>> given = IntegersOf(axis);
  return given && (given->front() == -1 || given->front() == rank - 1);
}

Edit MatchGather(const Node& node, const Uses& uses) {
  const Node* concat = uses.Sole(node.inputs[0], "ConcatV2");
  if (concat == nullptr || concat->inputs.size() != 3 || node.outputs[0].dtype != kFloat32)
    return {};
  const Shape& shape = concat->inputs[0].shape();
  const int rank = shape.rank();
  if (rank < 1 || shape != concat->inputs[1].shape()) return {};
  if (!IsLastAxis(concat->inputs[2], rank) || !IsLastAxis(node.inputs[2], rank)) return {};

  const int64_t pairs = shape[rank - 1];
  const std::optional<std::vector<int64_t>> order = IntegersOf(node.inputs[1]);
  if (!order || node.inputs[1].shape().rank() != 1) return {};
  if (std::ssize(*order) % 2 != 0 || std::ssize(*order) / 2 != pairs) return {};
  if (node.params.as<GatherOptions>().batch_axes != 0) return {};
  for (int64_t i = 0; i < 2 * pairs; ++i) {
    if ((*order)[i] != i % 2 * pairs + i / 2) return {};
  }
  return {Interleave(concat->input(0), concat->input(1), {0, pairs})};
}

// Interleaving a part costs no more than copying it, whoever else reads the whole.
Edit TakeInSlice(const Node& node, const std::vector<int64_t>& corner) {
  const Node& whole = *node.inputs[0].node;
  if (!whole.Is("_Interleave")) return {};
  const Shape& shape = node.outputs[0].shape;
  const int last = shape.rank() - 1;
  if (AxesOf(shape, 0, last) != AxesOf(whole.outputs[0].shape, 0, last)) return {};
  if (corner[last] % 2 != 0 || shape[last] % 2 != 0) return {};
  const int64_t first = whole.params.as<InterleaveParams>().first + corner[last] / 2;
  return {Interleave(whole.input(0), whole.input(1), {first, shape[last] / 2})};
}

}  // namespace

Edit RecogniseInterleave(const Node& node, const Uses& uses) {
  if (node.Is("GatherV2")) return MatchGather(node, uses);
  const std::optional<std::vector<int64_t>> corner = CornerOf(node);
  return corner ? TakeInSlice(node, *corner) : Edit();
}

}  // namespace weir
