// The ONNX ops that Weir lowers. Each is a row in the file of its family.

#ifndef WEIR_FORMATS_ONNX_OPS_OP_TABLE_H_
#define WEIR_FORMATS_ONNX_OPS_OP_TABLE_H_

#include <span>
#include <string_view>
#include <vector>

#include "weir/formats/onnx/ops/call.h"
#include "weir/graph/op_def.h"

namespace weir::onnx {

struct OpRow {
  std::string_view op;
  Arity arity;  // The first `least` inputs are there when `lower` is called.
  Lowered (*lower)(Call& call);
  bool takes_lists = false;  // Whether an input may be a sequence or an optional.
};

inline constexpr int kMany = Arity::kUnlimited;

std::span<const OpRow> AttentionRows();
std::span<const OpRow> BlockRows();
std::span<const OpRow> ControlRows();
std::span<const OpRow> ConvolutionRows();
std::span<const OpRow> DetectionRows();
std::span<const OpRow> ElementwiseRows();
std::span<const OpRow> FeatureRows();
std::span<const OpRow> IndexingRows();
std::span<const OpRow> LinearModelRows();
std::span<const OpRow> MovementRows();
std::span<const OpRow> NormalizationRows();
std::span<const OpRow> OptimiserRows();
std::span<const OpRow> PatchRows();
std::span<const OpRow> PoolingRows();
std::span<const OpRow> ProductRows();
std::span<const OpRow> QuantizationRows();
std::span<const OpRow> RandomRows();
std::span<const OpRow> RecurrentRows();
std::span<const OpRow> ReductionRows();
std::span<const OpRow> ResizeRows();
std::span<const OpRow> RuntimeAttentionRows();
std::span<const OpRow> RuntimeLayerRows();
std::span<const OpRow> RuntimeQuantizationRows();
std::span<const OpRow> SamplingRows();
std::span<const OpRow> SequenceRows();
std::span<const OpRow> ShapeRows();
std::span<const OpRow> SignalRows();
std::span<const OpRow> TextRows();
std::span<const OpRow> TreeRows();

// The row for an op that RegisterOp has supplied, or null.
const OpRow* RegisteredRow(std::string_view op, bool built_in);

// That, or else Weir's own, or null.
const OpRow* FindRow(std::string_view op);

// In alphabetical order.
std::vector<std::string_view> SupportedOps();

}  // namespace weir::onnx

#endif  // WEIR_FORMATS_ONNX_OPS_OP_TABLE_H_
