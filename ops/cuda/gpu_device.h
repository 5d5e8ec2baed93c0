#ifndef WEIR_OPS_CUDA_GPU_DEVICE_H_
#define WEIR_OPS_CUDA_GPU_DEVICE_H_

#include <memory>

#include "weir/core/device.h"
#include "weir/ops/cuda/families.h"
#include "weir/ops/cuda/gpu.h"

namespace weir::cuda {

// `gpu` and `vendor`, which may be null, outlive the device.
std::shared_ptr<Device> MakeGpuDevice(Gpu& gpu, const DeviceOptions& options, Vendor* vendor);

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_GPU_DEVICE_H_
