// DLPack's structures as they lie in memory. They have other names here, so that they cannot clash
// with the definitions in a user's program.

#ifndef WEIR_FORMATS_DLPACK_LAYOUT_H_
#define WEIR_FORMATS_DLPACK_LAYOUT_H_

#include <cstdint>

namespace weir::dlpack {

enum class Place : int32_t { kHost = 1, kCuda = 2, kPinnedHost = 3 };

enum class Family : uint8_t { kSigned = 0, kUnsigned = 1, kFloat = 2, kBFloat = 4, kBoolean = 6 };

struct Array {
  void* data;
  Place place = Place::kHost;
  int32_t device_number;
  int32_t rank;
  Family family;
  uint8_t bits;
  uint16_t lanes;
  int64_t* sizes;
  int64_t* strides;  // In elements. Null for a dense, row-major array.
  uint64_t byte_offset;
};

struct Managed {
  Array array;
  void* owner;
  void (*deleter)(Managed* self);
};

struct Versioned {
  static constexpr uint32_t kMajor = 1;
  static constexpr uint64_t kReadOnly = 1;

  uint32_t major;
  uint32_t minor;
  void* owner;
  void (*deleter)(Versioned* self);  // Only the fields up to here are in every major version.
  uint64_t flags;
  Array array;
};

static_assert(sizeof(Array) == 48 && sizeof(Managed) == 64 && sizeof(Versioned) == 80);

}  // namespace weir::dlpack

#endif  // WEIR_FORMATS_DLPACK_LAYOUT_H_
