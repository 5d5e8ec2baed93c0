// The one function that libweir_cuda.so exports.

#include <type_traits>

#include "weir/core/errors.h"
#include "weir/ops/cuda/gpu_device.h"
#include "weir/ops/cuda/nvidia/cuda_driver.h"
#include "weir/ops/cuda/nvidia/libraries.h"

namespace weir::cuda {
namespace {

Result<std::shared_ptr<Device>> Open(const DeviceOptions& options) {
  WEIR_ASSIGN_OR_RETURN(Gpu* const gpu, SharedGpu(options.index, OpenCudaDriver));
  return MakeGpuDevice(*gpu, options, &LibrariesOn(gpu->driver()->index()));
}

}  // namespace

extern "C" [[gnu::visibility("default")]] void WeirOpenDevice(
    const DeviceOptions& options, Result<std::shared_ptr<Device>>* device) {
  *device = Open(options);
}
static_assert(std::is_same_v<decltype(WeirOpenDevice), OpenDeviceFunction>);

}  // namespace weir::cuda
