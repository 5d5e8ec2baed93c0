// Dtypes, shapes and tensors, to and from their messages.

#ifndef WEIR_FORMATS_TENSORFLOW_TENSOR_PROTO_H_
#define WEIR_FORMATS_TENSORFLOW_TENSOR_PROTO_H_

#include <cstddef>
#include <memory>
#include <string_view>

#include "weir/core/constant.h"
#include "weir/formats/io/stored_constant.h"
#include "weir/proto/tensor.pb.h"

namespace weir {

// The bytes from which a message was parsed, and where they lie. Without a file it says nothing.
struct FileExcerpt {
  std::shared_ptr<const InputFile> file;
  size_t offset = 0;
  std::string_view bytes;
  WeightReader* weights = nullptr;
};

Result<DType> DecodeDType(int type);
inline proto::DataType EncodeDType(DType dtype) { return static_cast<proto::DataType>(dtype); }

Shape DecodeShape(const proto::TensorShapeProto& message);
void EncodeShape(const Shape& shape, proto::TensorShapeProto& message);

// Checks the message, and on success may empty it. A large constant is made only when it is needed:
// from the file if `source` has its bytes, and otherwise from the message, which may be far
// smaller.
Result<ConstantPtr> DecodeTensor(proto::TensorProto& message, const FileExcerpt& source);
void EncodeTensor(const Tensor& tensor, proto::TensorProto& message);

}  // namespace weir

#endif  // WEIR_FORMATS_TENSORFLOW_TENSOR_PROTO_H_
