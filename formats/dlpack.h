// Passing tensors to and from other libraries through DLPack, with no copy.
//
// This header is public, though weir.h does not include it. It needs no copy of DLPack's own
// header, and goes with any.

#ifndef WEIR_FORMATS_DLPACK_H_
#define WEIR_FORMATS_DLPACK_H_

#include "weir/core/status.h"
#include "weir/core/tensor.h"

struct DLManagedTensor;           // Python's "dltensor".
struct DLManagedTensorVersioned;  // Python's "dltensor_versioned", from DLPack 1.0 on.

namespace [[gnu::visibility("default")]] weir {

// A tensor over the same elements, which are dense, row-major, and on the host or any CUDA
// GPU. As Tensor::Adopt does, it calls the deleter when its last copy is gone, or at once on an
// error. Whatever writes the elements on a GPU must have finished.
Result<Tensor> FromDLPack(DLManagedTensor* managed);
Result<Tensor> FromDLPack(DLManagedTensorVersioned* managed);

// These keep the elements alive, unless they are borrowed, until the receiver calls the deleter.
// Only the versioned form can mark a tensor as read-only, so the other refuses one.
Result<DLManagedTensor*> ToDLPack(const Tensor& tensor);
Result<DLManagedTensorVersioned*> ToDLPackVersioned(const Tensor& tensor);

}  // namespace weir

#endif  // WEIR_FORMATS_DLPACK_H_
