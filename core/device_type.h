#ifndef WEIR_CORE_DEVICE_TYPE_H_
#define WEIR_CORE_DEVICE_TYPE_H_

#include <cstdint>
#include <string_view>

namespace weir {

// Where a tensor lives, or where an op runs.
enum class DeviceType : uint8_t { kCpu, kGpu };
using enum DeviceType;

constexpr std::string_view NameOf(DeviceType device) { return device == kCpu ? "cpu" : "gpu"; }

// The least precision in which float32 convolutions and matrix products may multiply. They always
// add in float32, and a device with no faster way multiplies in float32 too.
enum class Precision : uint8_t { kFull, kTensorFloat32, kBFloat16 };

}  // namespace weir

#endif  // WEIR_CORE_DEVICE_TYPE_H_
