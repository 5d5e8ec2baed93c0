#include "weir/ops/cuda/gpu_device.h"
#include "weir/tests/ops/cuda/emulation/driver.h"
#include "weir/tests/ops/cuda/emulation/stand_ins.h"

namespace weir::cuda {

extern "C" [[gnu::visibility("default")]] void WeirOpenDevice(
    const DeviceOptions& options, Result<std::shared_ptr<Device>>* device) {
  if (options.index.value_or(0) != 0) {
    *device = Status(StatusCode::kUnavailable, "the emulation has one GPU");
    return;
  }
  static auto* const gpu = new Gpu(NewEmulatedDriver(), DefaultKernelCache());
  *device = MakeGpuDevice(*gpu, options, &StandIns());
}

}  // namespace weir::cuda
