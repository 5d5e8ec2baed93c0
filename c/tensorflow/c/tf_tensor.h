// Dense, row-major arrays in host memory. The elements of a TF_STRING tensor are TF_TStrings.

#ifndef TENSORFLOW_C_TF_TENSOR_H_
#define TENSORFLOW_C_TF_TENSOR_H_

#include <stdbool.h>
#include <stdint.h>

#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/tf_datatype.h"
#include "tensorflow/c/tf_status.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TF_Tensor TF_Tensor;

typedef struct TF_AllocatorAttributes {
  size_t struct_size;
  TF_Bool on_host;
} TF_AllocatorAttributes;

#define TF_ALLOCATOR_ATTRIBUTES_STRUCT_SIZE TF_OFFSET_OF_END(TF_AllocatorAttributes, on_host)

// Wraps your memory, and calls `deallocator` once no tensor uses it. Numbers that are not
// aligned to 64 bytes are copied, and `deallocator` is called at once. If `length` is too small for
// the shape, it calls `deallocator` and returns null.
TF_CAPI_EXPORT TF_Tensor* TF_NewTensor(
    TF_DataType type, const int64_t* dims, int num_dims, void* data, size_t length,
    void (*deallocator)(void* data, size_t length, void* argument), void* argument);

// A tensor in new memory, for you to fill, or null. Strings that you put in it are yours to free.
TF_CAPI_EXPORT TF_Tensor* TF_AllocateTensor(TF_DataType type, const int64_t* dims, int num_dims,
                                            size_t length);

// What TF_AllocateTensor aligns to.
TF_CAPI_EXPORT size_t TF_TensorDefaultAlignment(void);

TF_CAPI_EXPORT void TF_DeleteTensor(TF_Tensor* tensor);

// `tensor` itself if its memory is the library's and nothing else shares it, and otherwise null.
TF_CAPI_EXPORT TF_Tensor* TF_TensorMaybeMove(TF_Tensor* tensor);

TF_CAPI_EXPORT TF_DataType TF_TensorType(const TF_Tensor* tensor);
TF_CAPI_EXPORT int TF_NumDims(const TF_Tensor* tensor);
TF_CAPI_EXPORT int64_t TF_Dim(const TF_Tensor* tensor, int axis);
TF_CAPI_EXPORT int64_t TF_TensorElementCount(const TF_Tensor* tensor);
TF_CAPI_EXPORT size_t TF_TensorByteSize(const TF_Tensor* tensor);
TF_CAPI_EXPORT void* TF_TensorData(const TF_Tensor* tensor);

// Whether its numbers are aligned to 64 bytes. Kernels take those that are not, too.
TF_CAPI_EXPORT bool TF_TensorIsAligned(const TF_Tensor* tensor);

// Keeps the memory. A shape that needs more of it makes the tensor an error to use.
TF_CAPI_EXPORT void TF_SetShape(TF_Tensor* tensor, const int64_t* dims, int num_dims);

// Makes `to` share the bytes of `from`, under a type and a shape that come to as many.
TF_CAPI_EXPORT void TF_TensorBitcastFrom(const TF_Tensor* from, TF_DataType type, TF_Tensor* to,
                                         const int64_t* dims, int num_dims, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif  // TENSORFLOW_C_TF_TENSOR_H_
