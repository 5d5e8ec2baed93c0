// The hashes with which TensorFlow puts strings in buckets. A trained model relies on every bit.

#ifndef WEIR_OPS_HOST_TEXT_HASHES_H_
#define WEIR_OPS_HOST_TEXT_HASHES_H_

#include <array>
#include <cstdint>
#include <string_view>

namespace weir::host {

// FarmHash's Fingerprint64.
uint64_t Fingerprint(std::string_view text);

// Of two fingerprints, in order.
uint64_t JoinFingerprints(uint64_t first, uint64_t second);

// SipHash-2-4.
uint64_t KeyedHash(std::array<uint64_t, 2> key, std::string_view text);

// MurmurHash64A, with TensorFlow's seed.
uint64_t OldHash(std::string_view text);

}  // namespace weir::host

#endif  // WEIR_OPS_HOST_TEXT_HASHES_H_
