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
// add in float32, and a device with no faster way multiplies in float32 too.
enum class Precision : uint8_t { kFull, kTensorFloat32, kBFloat16 };

// How the kernel for a matrix product or a convolution is chosen.
enum class Tuning {
  kPredict,  // By a trained profile of the chip. Nothing is timed, so results are repeatable.
  kMeasure,  // By timing the 16 that are predicted best. The winners are kept on disk.
  kOff,      // By a fixed rule.
};

}  // namespace weir

#endif  // WEIR_CORE_DEVICE_TYPE_H_
