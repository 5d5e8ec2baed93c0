#include "weir/formats/onnx/ops/op_table.h"

#include <map>
#include <ranges>

namespace weir::onnx {
namespace {

const std::map<std::string_view, const OpRow*>& Rows() {
  static const auto* const rows = [] {
    auto* by_op = new std::map<std::string_view, const OpRow*>;
    // clang-format off
    for (const std::span<const OpRow> family : {
             AttentionRows(),
             BlockRows(),
             ControlRows(),
             ConvolutionRows(),
             DetectionRows(),
             ElementwiseRows(),
             FeatureRows(),
             IndexingRows(),
             LinearModelRows(),
             MovementRows(),
             NormalizationRows(),
             OptimiserRows(),
             PatchRows(),
             PoolingRows(),
             ProductRows(),
             QuantizationRows(),
             RandomRows(),
             RecurrentRows(),
             ReductionRows(),
             ResizeRows(),
             RuntimeAttentionRows(),
             RuntimeLayerRows(),
             RuntimeQuantizationRows(),
             SamplingRows(),
             SequenceRows(),
             ShapeRows(),
             SignalRows(),
             TextRows(),
             TreeRows(),
         }) {
      for (const OpRow& row : family) by_op->emplace(row.op, &row);
    }
    // clang-format on
    return by_op;
  }();
  return *rows;
}

}  // namespace

const OpRow* FindRow(std::string_view op) {
  const auto found = Rows().find(op);
  if (const OpRow* registered = RegisteredRow(op, found != Rows().end())) return registered;
  return found == Rows().end() ? nullptr : found->second;
}

std::vector<std::string_view> SupportedOps() {
  const auto ops = std::views::keys(Rows());
  return {ops.begin(), ops.end()};
}

}  // namespace weir::onnx
