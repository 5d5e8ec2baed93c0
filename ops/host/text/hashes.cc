#include "weir/ops/host/text/hashes.h"

#include <bit>
#include <cstring>
#include <utility>

namespace weir::host {
namespace {

using std::rotl;
using std::rotr;

constexpr uint64_t kPrime0 = 0xc3a5c85c97cb3127, kPrime1 = 0xb492b66fbe98f273,
                   kPrime2 = 0x9ae16a3b2f90404f;
constexpr uint64_t kMurmurFactor = 0xc6a4a7935bd1e995;

// Little-endian, as the processor is.
uint64_t WordAt(const char* bytes, size_t count = 8) {
  uint64_t word = 0;
  if (count != 0) std::memcpy(&word, bytes, count);
  return word;
}

uint64_t Folded(uint64_t word) { return word ^ word >> 47; }

uint64_t Mixed(uint64_t low, uint64_t high, uint64_t factor) {
  return Folded((high ^ Folded((low ^ high) * factor)) * factor) * factor;
}

uint64_t FingerprintOfShort(std::string_view text) {
  const char *first = text.data(), *end = first + text.size();
  const uint64_t size = text.size(), factor = kPrime2 + 2 * size;
  if (size == 0) return kPrime2;
  if (size < 4) {
    const uint64_t front = WordAt(first, 1) + (WordAt(first + size / 2, 1) << 8),
                   back = size + (WordAt(end - 1, 1) << 2);
    return Folded(front * kPrime2 ^ back * kPrime0) * kPrime2;
  }
  if (size < 8) return Mixed(size + (WordAt(first, 4) << 3), WordAt(end - 4, 4), factor);
  if (size <= 16) {
    const uint64_t head = WordAt(first) + kPrime2, tail = WordAt(end - 8);
    return Mixed(rotr(tail, 37) * factor + head, (rotr(head, 25) + tail) * factor, factor);
  }
  const uint64_t head = WordAt(first) * (size <= 32 ? kPrime1 : kPrime2),
                 second = WordAt(first + 8), tail = WordAt(end - 8) * factor;
  const uint64_t spread = rotr(head + second, 43) + rotr(tail, 30) + WordAt(end - 16) * kPrime2;
  const uint64_t ends = Mixed(spread, head + rotr(second + kPrime2, 18) + tail, factor);
  if (size <= 32) return ends;
  const uint64_t third = WordAt(first + 16) * factor, fourth = WordAt(first + 24),
                 late = (spread + WordAt(end - 32)) * factor;
  return Mixed(rotr(third + fourth, 43) + rotr(late, 30) + (ends + WordAt(end - 24)) * factor,
               third + rotr(fourth + head, 18) + late, factor);
}

// The state of a fingerprint of over 64 bytes.
class Blocks {
 public:
  explicit Blocks(const char* first) : x_(kSeed * kPrime2 + WordAt(first)) {}

  void Absorb(const char* block, uint64_t factor = kPrime1, uint64_t weight = 1) {
    x_ = rotr(x_ + y_ + front_.low + WordAt(block + 8), 37) * factor ^ back_.high * weight;
    y_ = rotr(y_ + front_.high + WordAt(block + 48), 42) * factor + front_.low * weight +
         WordAt(block + 40);
    z_ = rotr(z_ + back_.low, 33) * factor;
    front_ = OfHalf(block, front_.high * factor, x_ + back_.low);
    back_ = OfHalf(block + 32, z_ + back_.high, y_ + WordAt(block + 16));
    std::swap(x_, z_);
  }

  // With the last 64 bytes, which may overlap the block before them.
  uint64_t Finish(const char* block, uint64_t size) {
    const uint64_t factor = kPrime1 + 2 * (z_ & 0xFF);
    back_.low += (size - 1) % 64;
    front_.low += back_.low;
    back_.low += front_.low;
    Absorb(block, factor, 9);
    return Mixed(Mixed(front_.low, back_.low, factor) + Folded(y_) * kPrime0 + z_,
                 Mixed(front_.high, back_.high, factor) + x_, factor);
  }

 private:
  static constexpr uint64_t kSeed = 81;

  struct Pair {
    uint64_t low = 0;
    uint64_t high = 0;
  };

  static Pair OfHalf(const char* half, uint64_t low, uint64_t high) {
    const uint64_t start = low + WordAt(half), last = WordAt(half + 24),
                   sum = start + WordAt(half + 8) + WordAt(half + 16);
    return {sum + last, rotr(high + start + last, 21) + rotr(sum, 44) + start};
  }

  uint64_t x_;
  uint64_t y_ = kSeed * kPrime1 + 113;
  uint64_t z_ = Folded(y_ * kPrime2 + 113) * kPrime2;
  Pair front_;
  Pair back_;
};

}  // namespace

uint64_t Fingerprint(std::string_view text) {
  if (text.size() <= 64) return FingerprintOfShort(text);
  Blocks state(&text[0]);
  for (size_t at = 0; at + 64 < text.size(); at += 64) state.Absorb(&text[at]);
  return state.Finish(&text[text.size() - 64], text.size());
}

uint64_t JoinFingerprints(uint64_t first, uint64_t second) {
  const uint64_t both =
      (first ^ kMurmurFactor ^ Folded(second * kMurmurFactor) * kMurmurFactor) * kMurmurFactor;
  return Folded(Folded(both) * kMurmurFactor);
}

uint64_t KeyedHash(std::array<uint64_t, 2> key, std::string_view text) {
  uint64_t a = key[0] ^ 0x736f6d6570736575, b = key[1] ^ 0x646f72616e646f6d,
           c = key[0] ^ 0x6c7967656e657261, d = key[1] ^ 0x7465646279746573;
  const auto stir = [&](int rounds) {
    for (int half = 0; half < 2 * rounds; ++half) {
      a += b;
      c += d;
      b = rotl(b, half % 2 == 0 ? 13 : 17) ^ a;
      d = rotl(d, half % 2 == 0 ? 16 : 21) ^ c;
      a = std::exchange(c, rotl(a, 32));
    }
  };
  const auto absorb = [&](uint64_t word) {
    d ^= word;
    stir(2);
    a ^= word;
  };
  const uint64_t size = text.size();
  for (; text.size() >= 8; text.remove_prefix(8)) absorb(WordAt(&text[0]));
  absorb(WordAt(text.data(), text.size()) | size << 56);
  c ^= 0xFF;
  stir(4);
  return a ^ b ^ c ^ d;
}

uint64_t OldHash(std::string_view text) {
  uint64_t hash = 0xDECAFCAFFE ^ text.size() * kMurmurFactor;
  for (; text.size() >= 8; text.remove_prefix(8))
    hash = (hash ^ Folded(WordAt(&text[0]) * kMurmurFactor) * kMurmurFactor) * kMurmurFactor;
  if (!text.empty()) hash = (hash ^ WordAt(text.data(), text.size())) * kMurmurFactor;
  return Folded(Folded(hash) * kMurmurFactor);
}

}  // namespace weir::host
