#ifndef WEIR_OPS_CUDA_NVIDIA_ONE_PER_GPU_H_
#define WEIR_OPS_CUDA_NVIDIA_ONE_PER_GPU_H_

#include <map>
#include <mutex>
#include <type_traits>

#include "absl/functional/function_ref.h"
#include "weir/core/errors.h"

namespace weir::cuda {

// A library's handle is slow to make, so each GPU gets one T, which `make` sets up at first use. It
// is never destroyed, because CUDA may have shut down by then.
template <typename T>
Result<T*> OnePerGpu(int gpu, std::type_identity_t<absl::FunctionRef<Status(T&)>> make) {
  static std::mutex mutex;
  static auto* const all = new std::map<int, T>;
  const std::scoped_lock lock(mutex);
  const auto [entry, added] = all->try_emplace(gpu);
  const Status status = added ? make(entry->second) : Status();
  if (status.ok()) return &entry->second;
  all->erase(entry);
  return status;
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_NVIDIA_ONE_PER_GPU_H_
