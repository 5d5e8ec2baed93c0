#ifndef WEIR_OPS_CUDA_KERNELS_RANDOM_PARAMS_H_
#define WEIR_OPS_CUDA_KERNELS_RANDOM_PARAMS_H_

namespace weir::cuda {

// The blocks of the stream that are set aside for each number of a stateful op.
inline constexpr unsigned long long kPhiloxBlocksPerNumber = 256;

// A word of the key or of the counter. It is in the device's memory if it has an address.
struct PhiloxWord {
  unsigned long long value = 0;
  const void* address = nullptr;

  unsigned long long Read() const {
    return address != nullptr ? *static_cast<const unsigned long long*>(address) : value;
  }
};

struct PhiloxParams {
  int count;
  PhiloxWord key;
  PhiloxWord low;
  PhiloxWord high;
};

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_RANDOM_PARAMS_H_
