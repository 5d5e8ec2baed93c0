// The one function that libweir_cuda.so exports.

#include <mutex>
#include <type_traits>

#include "weir/core/errors.h"
#include "weir/ops/cuda/gpu_device.h"
#include "weir/ops/cuda/nvidia/cuda_driver.h"
#include "weir/ops/cuda/nvidia/libraries.h"

namespace weir::cuda {
namespace {

Result<std::shared_ptr<Device>> Open(const DeviceOptions& options) {
  static std::mutex mutex;
  // Sessions share the memory pool and the compiled kernels, which last as long as the process.
  static Gpu* gpu = nullptr;
  static int index = 0;
  const std::scoped_lock lock(mutex);
  if (gpu == nullptr) {
    index = options.index.value_or(0);
    WEIR_ASSIGN_OR_RETURN(std::shared_ptr<Driver> driver, OpenCudaDriver(index));
    gpu = new Gpu(std::move(driver), DefaultKernelCache());
  }
  if (options.index.value_or(index) != index) {
    return Error(StatusCode::kUnavailable, "a process uses one GPU, and this one has GPU ", index,
                 ", not ", *options.index);
  }
  return MakeGpuDevice(*gpu, options, NvidiaCandidates);
}

}  // namespace

extern "C" [[gnu::visibility("default")]] void WeirOpenDevice(
    const DeviceOptions& options, Result<std::shared_ptr<Device>>* device) {
  *device = Open(options);
}
static_assert(std::is_same_v<decltype(WeirOpenDevice), OpenDeviceFunction>);

}  // namespace weir::cuda
