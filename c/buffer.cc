#include "weir/c/buffer.h"

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <cstring>

#include "absl/strings/strip.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "weir/c/status.h"

namespace weir::c_api {
namespace {

using google::protobuf::MessageLite;

std::string_view NameOf(const MessageLite& message) {
  return absl::StripPrefix(message.GetTypeName(), "weir.proto.");
}

// Null if memory has run out.
void* Reserve(TF_Buffer& buffer, size_t length) {
  void* data = std::malloc(std::max<size_t>(length, 1));
  if (data != nullptr) buffer = {data, length, [](void* bytes, size_t) { std::free(bytes); }};
  return data;
}

}  // namespace

Status Parse(const void* bytes, size_t length, MessageLite& message) {
  const bool readable = length <= INT_MAX && (bytes != nullptr || length == 0);
  if (readable && message.ParseFromString({static_cast<const char*>(bytes), length})) return {};
  return InvalidArgument("the ", length, " bytes are not a binary ", NameOf(message));
}

Status Parse(const TF_Buffer* buffer, MessageLite& message) {
  if (buffer == nullptr) return InvalidArgument("the buffer of the ", NameOf(message), " is null");
  return Parse(buffer->data, buffer->length, message);
}

Status CheckEmpty(const TF_Buffer* buffer) {
  if (buffer != nullptr && buffer->data == nullptr) return {};
  return InvalidArgument("the buffer for a result must be an empty one, as TF_NewBuffer gives");
}

Status Serialize(const MessageLite& message, TF_Buffer* buffer) {
  WEIR_RETURN_IF_ERROR(CheckEmpty(buffer));
  const size_t length = message.ByteSizeLong();
  if (length > INT_MAX) {
    return InvalidArgument("a ", NameOf(message), " is limited to 2 GiB, and this has ", length,
                           " bytes");
  }
  void* data = Reserve(*buffer, length);
  if (data == nullptr) return Error(StatusCode::kResourceExhausted, "out of memory");
  google::protobuf::io::ArrayOutputStream array(data, static_cast<int>(length));
  google::protobuf::io::CodedOutputStream output(&array);
  output.SetSerializationDeterministic(true);
  message.SerializeWithCachedSizes(&output);
  return {};
}

Result<OwnedBuffer> Serialized(const MessageLite& message) {
  OwnedBuffer buffer(new TF_Buffer());
  WEIR_RETURN_IF_ERROR(Serialize(message, buffer.get()));
  return buffer;
}

extern "C" {

TF_Buffer* TF_NewBuffer() { return New<TF_Buffer>(); }

TF_Buffer* TF_NewBufferFromString(const void* bytes, size_t length) {
  OwnedBuffer buffer(New<TF_Buffer>());
  void* data = buffer ? Reserve(*buffer, length) : nullptr;
  if (data == nullptr) return nullptr;
  if (length != 0) std::memcpy(data, bytes, length);
  return buffer.release();
}

void TF_DeleteBuffer(TF_Buffer* buffer) {
  if (buffer != nullptr && buffer->data_deallocator != nullptr) {
    buffer->data_deallocator(const_cast<void*>(buffer->data), buffer->length);
  }
  delete buffer;
}

TF_Buffer TF_GetBuffer(TF_Buffer* buffer) { return *buffer; }

}  // extern "C"
}  // namespace weir::c_api
