#include "weir/core/errors.h"
#include "weir/ops/cuda/gpu_device.h"
#include "weir/tests/ops/cuda/emulation/driver.h"
#include "weir/tests/ops/cuda/emulation/stand_ins.h"

namespace weir::cuda {
namespace {

Result<std::shared_ptr<Driver>> OpenEmulatedDriver(int index) {
  if (index == 0 || index == 1) return std::shared_ptr<Driver>(NewEmulatedDriver(index));
  return Error(StatusCode::kUnavailable, "the emulation has two GPUs, and so no GPU ", index);
}

Result<std::shared_ptr<Device>> Open(const DeviceOptions& options) {
  WEIR_ASSIGN_OR_RETURN(Gpu* const gpu, SharedGpu(options.index, OpenEmulatedDriver));
  return MakeGpuDevice(*gpu, options, &StandIns());
}

}  // namespace

extern "C" [[gnu::visibility("default")]] void WeirOpenDevice(
    const DeviceOptions& options, Result<std::shared_ptr<Device>>* device) {
  *device = Open(options);
}

}  // namespace weir::cuda
