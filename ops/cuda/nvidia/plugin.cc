// The one function that libweir_cuda.so exports.

#include <type_traits>

#include "weir/core/errors.h"
#include "weir/ops/cuda/gpu_device.h"
#include "weir/ops/cuda/nvidia/cuda_driver.h"
#include "weir/ops/cuda/nvidia/libraries.h"

namespace weir::cuda {
namespace {

Result<std::shared_ptr<Device>> Open(const DeviceOptions& options) {
  // Sessions share the memory pool and the compiled kernels, which last as long as the process.
  static const Result<Gpu*> gpu = []() -> Result<Gpu*> {
    WEIR_ASSIGN_OR_RETURN(std::shared_ptr<Driver> driver, OpenCudaDriver());
    return new Gpu(std::move(driver), DefaultKernelCache());
  }();
  WEIR_RETURN_IF_ERROR(gpu.status());
  return MakeGpuDevice(**gpu, options, NvidiaCandidates);
}

}  // namespace

extern "C" void WeirOpenDevice(const DeviceOptions& options,
                               Result<std::shared_ptr<Device>>* device) {
  *device = Open(options);
}
static_assert(std::is_same_v<decltype(WeirOpenDevice), OpenDeviceFunction>);

}  // namespace weir::cuda
