#include "weir/ops/cpu/gemm/layer.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "weir/ops/elementwise.h"
#include "weir/ops/geometry/group.h"

namespace weir::cpu {

std::optional<float> CeilingOf(Activation activation) {
  if (activation == Activation::kRelu) return TileEpilogue::kUnbounded;
  if (activation == Activation::kRelu6) return 6.0F;
  if (activation == Activation::kSaturate) return 1.0F;
  return std::nullopt;
}

Sink Sink::Applying(const Operation& activation) {
  Sink sink;
  if (const std::optional<float> ceiling = CeilingOf(ActivationOf(activation.op))) {
    sink.epilogue.low = 0;
    sink.epilogue.high = *ceiling;
  } else {
    sink.activation = FindUnaryLoop(activation.op, kFloat32);
    if (activation.op == "LeakyRelu") sink.alpha = activation.params.as<LeakyReluOptions>().alpha;
  }
  return sink;
}

Sink Sink::From(int64_t row, int64_t column) const {
  Sink part = *this;
  part.c = c.From(row, column);
  part.epilogue.term = epilogue.term.From(row, column);
  if (epilogue.bias != nullptr) part.epilogue.bias += column;
  return part;
}

TileEpilogue Sink::EpilogueOfPart(bool first, bool last) const {
  TileEpilogue part = last ? epilogue : TileEpilogue{epilogue.bias, epilogue.term};
  if (!first) {
    part.bias = nullptr;
    part.term = {c.data, c.row_stride};
  }
  return part;
}

void Sink::Activate(int64_t rows, int64_t columns) const {
  if (activation == nullptr) return;
  if (c.row_stride == columns) columns *= std::exchange(rows, 1);
  for (int64_t i = 0; i < rows; ++i) {
    float* row = c.From(i, 0).data;
    activation(row, row, columns, alpha);
  }
}

std::optional<Ending> Ending::Of(const Problem& problem, std::span<const Operation> operations) {
  const auto expires = [&](int input) { return std::ranges::count(problem.expiring, input) != 0; };
  Ending ending;
  const Shape& shape = problem.operands[operations.front().outputs[0]].shape;
  ending.columns_ = ending.placement_.channels = shape[shape.rank() - 1];
  if (const Operation& last = operations.back(); last.op == "_Place") {
    ending.placement_ = last.params.as<Placement>();
    if (last.inputs.size() == 2) ending.wide_ = last.inputs[0];
    if (ending.wide_ && !expires(*ending.wide_)) return std::nullopt;
    operations = operations.first(operations.size() - 1);
  }
  const std::optional<Epilogue> epilogue = EpilogueOf(problem, operations);
  if (!epilogue) return std::nullopt;
  ending.epilogue_ = *epilogue;
  ending.residual_expires_ = epilogue->residual && expires(*epilogue->residual);

  if (epilogue->activation != Activation::kNone) ending.sink_ = Sink::Applying(operations.back());
  return ending;
}

std::optional<int> Ending::Overwritten(bool residual_too) const {
  return residual_too && residual_expires_ ? epilogue_.residual : wide_;
}

Sink Ending::In(const KernelArgs& args) const {
  return Into(args, {args.output<float>(0) + placement_.first, placement_.channels}, 0, 0);
}

Sink Ending::Into(const KernelArgs& args, Strided<float> c, int64_t row, int64_t column) const {
  Sink sink = sink_;
  sink.c = c;
  if (epilogue_.bias) sink.epilogue.bias = args.input<float>(*epilogue_.bias) + column;
  if (epilogue_.residual) {
    sink.epilogue.term =
        Strided<const float>{args.input<float>(*epilogue_.residual), columns_}.From(row, column);
  }
  return sink;
}

std::optional<Layer> Layer::Of(const Problem& problem, std::span<const Operation> operations) {
  const Operation& convolution = operations.front();
  const auto fits = [](const Operand& operand) {
    const int64_t count = operand.shape.num_elements();
    return 0 < count && count <= std::numeric_limits<int32_t>::max();
  };
  const int filter = convolution.inputs[1];
  if (problem.operands[filter].dtype != kFloat32 || problem.operands[filter].constant == nullptr ||
      !std::ranges::all_of(problem.operands, fits)) {
    return std::nullopt;
  }
  const std::optional<Ending> ending = Ending::Of(problem, operations);
  if (!ending) return std::nullopt;
  return Layer{GeometryOf(Alone(problem, convolution)), filter, *ending};
}

}  // namespace weir::cpu
