// Messages to and from the caller's bytes.

#ifndef WEIR_C_BUFFER_H_
#define WEIR_C_BUFFER_H_

#include <memory>

#include "google/protobuf/message_lite.h"
#include "tensorflow/c/tf_buffer.h"
#include "weir/core/status.h"

namespace weir::c_api {

Status Parse(const void* bytes, size_t length, google::protobuf::MessageLite& message);
Status Parse(const TF_Buffer* buffer, google::protobuf::MessageLite& message);

// `buffer` must be empty.
Status Serialize(const google::protobuf::MessageLite& message, TF_Buffer* buffer);

struct BufferDeleter {
  void operator()(TF_Buffer* buffer) const { TF_DeleteBuffer(buffer); }
};
using OwnedBuffer = std::unique_ptr<TF_Buffer, BufferDeleter>;

Result<OwnedBuffer> Serialized(const google::protobuf::MessageLite& message);

// Whether a function may fill it.
Status CheckEmpty(const TF_Buffer* buffer);

}  // namespace weir::c_api

#endif  // WEIR_C_BUFFER_H_
