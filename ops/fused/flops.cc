#include "weir/ops/fused/flops.h"

#include <algorithm>

#include "weir/ops/fused/projections.h"
#include "weir/ops/fused/recurrence.h"
#include "weir/ops/fused/transformer.h"
#include "weir/ops/geometry/group.h"
#include "weir/ops/geometry/product.h"
#include "weir/ops/geometry/window_signature.h"

namespace weir {
namespace {

double Elements(const Operand& operand) {
  return static_cast<double>(operand.shape.num_elements());
}

double Bytes(const Operand& operand) {
  return operand.shape.known() ? Elements(operand) * static_cast<double>(SizeOf(operand.dtype)) : 0;
}

double LastSize(const Shape& shape) { return static_cast<double>(shape[shape.rank() - 1]); }

bool IsRecurrence(std::string_view op) {
  return op == "WeirRnn" || op == "WeirGru" || op == "WeirLstm";
}

double MultiplyAdds(const Problem& problem) {
  const std::string_view op = problem.op();
  if (const WindowSignature* signature = SignatureOf(op); signature && signature->has_filter()) {
    const WindowGeometry g = GeometryOf(problem);
    if (g.groups == 0) return 0;
    const int64_t depth = g.taps() * (g.in_channels / g.groups);
    return static_cast<double>(g.batch * g.out_pixels() * g.out_channels) *
           static_cast<double>(depth);
  }
  if (op == "MatMul" || op.starts_with("BatchMatMul")) {
    return Elements(problem.output(0)) * static_cast<double>(ProductOf(problem).depth);
  }
  if (op == "_IntegerMatMul") return Elements(problem.output(0)) * LastSize(problem.input(0).shape);
  if (op == "_Projections") {
    double columns = 0;
    for (int i = 0; i < problem.num_outputs(); ++i) columns += LastSize(problem.output(i).shape);
    return Elements(problem.input(0)) * columns *
           (problem.params<ProjectionsParams>().gated ? 2 : 1);
  }
  if (op == "_GroupedAttention") {  // At most.
    const GroupedAttentionGeometry g(problem);
    return static_cast<double>(g.batch * g.queries * g.heads) *
           static_cast<double>(g.positions * (g.depth + g.width));
  }
  if (op.starts_with("_Attention")) {
    const AttentionGeometry g(problem);
    if (g.columns == 0) return 0;
    const int64_t rows = g.sizes.num_elements() / g.columns;
    const int64_t terms = op == "_Attention" ? g.depth + g.columns : 3 * g.depth + 2 * g.columns;
    return static_cast<double>(rows) * static_cast<double>(g.keys) * static_cast<double>(terms);
  }
  if (IsRecurrence(op)) {
    return Elements(problem.input(RecurrenceInputs::kGates)) * LastSize(problem.output(0).shape);
  }
  return 0;
}

}  // namespace

double CountFlops(const Problem& problem) {
  double count = 0;
  for (const Operation& operation : problem.operations) {
    count += 2 * MultiplyAdds(Alone(problem, operation));
  }
  return count;
}

double CountRounds(const Problem& problem) {
  if (!IsRecurrence(problem.op())) return 1;
  return static_cast<double>(
      std::max<int64_t>(problem.input(RecurrenceInputs::kGates).shape[0], 1));
}

double CountSkippedBytes(const Problem& problem, const KernelNeeds& needs) {
  if (problem.num_inputs == 0 || problem.num_outputs() == 0) return 0;
  const Operation& last = problem.operations.back();
  const auto is = [&](auto... ops) { return ((last.op == ops) || ...); };
  const double input = Bytes(problem.input(0)), output = Bytes(problem.output(0));
  const bool in_place = needs.overwritten_input.has_value();
  const auto all_but = [](double whole, double part) { return std::max(whole - part, 0.0); };
  if (is("GatherV2", "_GatherFromFile", "GatherNd", "Slice", "StridedSlice", "BatchToSpaceND",
         "WeirCrop", "ResizeNearestNeighbor")) {
    return all_but(input, output);
  }
  if (is("ResizeBilinear")) return all_but(input, 4 * output);
  if (is("ScatterAdd", "ScatterSub", "ScatterUpdate") ||
      (in_place && last.op.starts_with("TensorScatter"))) {
    return 2 * all_but(input, Bytes(problem.input(2)));
  }
  if (is("_WriteAt")) return 2 * all_but(input, Bytes(problem.input(1)));
  if (is("_Place")) {  // Its first input, if it has two, holds the other channels.
    const double others = all_but(output, Bytes(problem.operands[last.inputs.back()]));
    return last.inputs.size() == 1 ? others : in_place ? output + others : 0;
  }
  // In place, these have found nothing to do.
  return in_place && is("BroadcastTo", "Sum", "Tile") ? input + output : 0;
}

}  // namespace weir
