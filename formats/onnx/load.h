// Loading an ONNX model, as a graph of Weir's own ops.

#ifndef WEIR_FORMATS_ONNX_LOAD_H_
#define WEIR_FORMATS_ONNX_LOAD_H_

#include <memory>
#include <string_view>

#include "weir/formats/io/stored_constant.h"
#include "weir/graph/graph.h"
#include "weir/graph/op_def.h"
#include "weir/session/runtime/backend.h"

namespace weir::onnx {

// The backend's CPU evaluates the model's arithmetic on shapes. Errors do not name the file. `ops`
// must outlive the graph.
Result<Graph> LoadFile(const std::shared_ptr<const InputFile>& file, WeightReader& weights,
                       const OpTable& ops, const Backend& backend);
Result<Graph> LoadBytes(std::string_view bytes, const OpTable& ops, const Backend& backend);

}  // namespace weir::onnx

#endif  // WEIR_FORMATS_ONNX_LOAD_H_
