#include "weir/session/run/other_gpus.h"

#include "weir/core/errors.h"
#include "weir/core/gpu/gpu_memory.h"

namespace weir {

Status CheckOwnGpu(const Tensor& tensor, Runtime& runtime) {
  if (tensor.device() == kCpu || !runtime.OpenGpu().ok()) return {};
  const GpuMemory* own = GpuMemory::Of(*runtime.device(kGpu));
  if (own == nullptr) return {};
  const int holder = own->Locate(tensor.data()).gpu.value_or(own->index());
  if (holder == own->index()) return {};
  return InvalidArgument("it is on GPU ", holder, ", but the session uses GPU ", own->index());
}

Status TakeFromOtherGpu(Tensor& tensor, Runtime& runtime) {
  const Status misplaced = CheckOwnGpu(tensor, runtime);
  if (misplaced.ok()) return {};
  Tensor copy = tensor.CopyToHost();
  if (!copy.ok()) return copy.status().WithContext(misplaced.message());
  tensor = std::move(copy);
  return {};
}

}  // namespace weir
