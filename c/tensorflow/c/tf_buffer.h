// Bytes, which are usually an encoded protobuf message.

#ifndef TENSORFLOW_C_TF_BUFFER_H_
#define TENSORFLOW_C_TF_BUFFER_H_

#include <stddef.h>

#include "tensorflow/c/c_api_macros.h"

#ifdef __cplusplus
extern "C" {
#endif

// A function that fills a buffer needs one whose `data` is null, as TF_NewBuffer gives.
typedef struct TF_Buffer {
  const void* data;
  size_t length;
  void (*data_deallocator)(void* data, size_t length);  // May be null.
} TF_Buffer;

TF_CAPI_EXPORT TF_Buffer* TF_NewBuffer(void);

// Copies the bytes.
TF_CAPI_EXPORT TF_Buffer* TF_NewBufferFromString(const void* bytes, size_t length);

// Calls the deallocator, if there is one.
TF_CAPI_EXPORT void TF_DeleteBuffer(TF_Buffer* buffer);

TF_CAPI_EXPORT TF_Buffer TF_GetBuffer(TF_Buffer* buffer);

#ifdef __cplusplus
}
#endif

#endif  // TENSORFLOW_C_TF_BUFFER_H_
