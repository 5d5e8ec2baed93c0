// A session works on one GPU, but its tensors may come from sessions on others.

#ifndef WEIR_SESSION_RUN_OTHER_GPUS_H_
#define WEIR_SESSION_RUN_OTHER_GPUS_H_

#include "weir/session/runtime/runtime.h"

namespace weir {

// Fails, and names both GPUs, if the tensor is on another than the session's.
Status CheckOwnGpu(const Tensor& tensor, Runtime& runtime);

// Replaces such a tensor by a copy on the host. It fails if Weir did not allocate the tensor.
Status TakeFromOtherGpu(Tensor& tensor, Runtime& runtime);

}  // namespace weir

#endif  // WEIR_SESSION_RUN_OTHER_GPUS_H_
