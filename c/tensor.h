// The C API's tensors, to and from the engine's.

#ifndef WEIR_C_TENSOR_H_
#define WEIR_C_TENSOR_H_

#include <memory>

#include "tensorflow/c/tf_tensor.h"
#include "weir/core/tensor.h"

// Copies share the memory.
struct TF_Tensor {
  TF_DataType type;
  weir::Shape shape;
  size_t size;
  // The tensor itself if the engine can read it where it lies, and otherwise its bytes.
  weir::Tensor memory;
  bool from_caller = false;
};

namespace weir {

struct OpDef;

namespace proto {
class TensorProto;
}

namespace c_api {

// It copies only strings.
Result<Tensor> ToEngine(const TF_Tensor* tensor);

// It copies strings, a tensor that is on the GPU and, unless `may_share`, memory that has another
// owner, such as a plan, a variable or another result.
Result<std::unique_ptr<TF_Tensor>> FromEngine(Tensor tensor, bool may_share = false);

// Whether the op's output is the very memory of its input, in TensorFlow too.
bool ForwardsInput(const OpDef* op);

Status ToProto(const TF_Tensor* tensor, proto::TensorProto& message);
Result<std::unique_ptr<TF_Tensor>> FromProto(proto::TensorProto message);

// A rank of -1 is unknown, and so is a size of -1.
Result<Shape> ShapeFrom(const int64_t* dims, int num_dims);

}  // namespace c_api
}  // namespace weir

#endif  // WEIR_C_TENSOR_H_
