#ifndef WEIR_FORMATS_ONNX_WRITE_TRANSLATE_H_
#define WEIR_FORMATS_ONNX_WRITE_TRANSLATE_H_

#include "weir/formats/onnx/write/steps.h"
#include "weir/graph/graph.h"
#include "weir/session/runtime/backend.h"

namespace weir::onnx::write {

// What leads from the inputs of a frozen graph to its outputs, in ONNX's standard ops.
Result<Model> Translate(const Graph& graph, const Backend& backend);

}  // namespace weir::onnx::write

#endif  // WEIR_FORMATS_ONNX_WRITE_TRANSLATE_H_
