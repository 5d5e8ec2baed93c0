#ifndef WEIR_FORMATS_ONNX_RANKS_H_
#define WEIR_FORMATS_ONNX_RANKS_H_

#include "weir/formats/onnx/ops/op_table.h"

namespace weir::onnx {

// For a node whose lowering has failed with UnknownRank(), as after an If that may squeeze. It is
// lowered once for each rank that its input may have, and a Case chooses among them in the run.
Lowered LowerForEachRank(const OpRow& row, const Call& call);

}  // namespace weir::onnx

#endif  // WEIR_FORMATS_ONNX_RANKS_H_
