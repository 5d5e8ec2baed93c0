#ifndef WEIR_CORE_DEVICE_TYPE_H_
#define WEIR_CORE_DEVICE_TYPE_H_

#include <cstdint>
#include <string_view>

namespace [[gnu::visibility("default")]] weir {

// Where a tensor lives, or where an op runs.
enum class DeviceType : uint8_t { kCpu, kGpu };
using enum DeviceType;

constexpr std::string_view NameOf(DeviceType device) { return device == kCpu ? "cpu" : "gpu"; }

// The least precision in which float32 convolutions and matrix products may multiply. They always
// add in float32, and a device with no faster way multiplies in float32 too. With the last two, the
// GPU also keeps the values between them in 16 bits.
enum class Precision : uint8_t { kFull, kTensorFloat32, kBFloat16, kFloat16 };

// How the kernel for a matrix product or a convolution is chosen. On the GPU the first two also
// time NVIDIA's libraries at each new shape, and keep the winner on disk.
enum class Tuning {
  kPredict,  // By a trained profile of the chip. No CPU kernel is timed.
  kMeasure,  // By timing the 16 that are predicted best. The winners are kept on disk.
  kOff,      // By a fixed rule.
};

}  // namespace weir

#endif  // WEIR_CORE_DEVICE_TYPE_H_
