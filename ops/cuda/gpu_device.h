#ifndef WEIR_OPS_CUDA_GPU_DEVICE_H_
#define WEIR_OPS_CUDA_GPU_DEVICE_H_

#include <memory>

#include "weir/core/device.h"
#include "weir/ops/cuda/families.h"
#include "weir/ops/cuda/gpu.h"

namespace weir::cuda {

Math MathFor(Precision precision);

// `gpu` outlives the device.
std::shared_ptr<Device> MakeGpuDevice(Gpu& gpu, const DeviceOptions& options,
                                      LibraryOffer library = nullptr);

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_GPU_DEVICE_H_
