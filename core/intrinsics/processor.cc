#include "weir/core/intrinsics/processor.h"

#include "absl/strings/str_cat.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>
#endif

namespace weir::processor {

#ifdef __x86_64__

[[gnu::target("clflushopt")]] void EvictFromCaches(const void* data, size_t bytes) {
  constexpr size_t kCacheLine = 64;
  const bool unordered = __builtin_cpu_supports("clflushopt");  // Ten times as fast.
  auto* first = const_cast<char*>(static_cast<const char*>(data));
  for (size_t i = 0; i < bytes; i += kCacheLine) {
    unordered ? _mm_clflushopt(first + i) : _mm_clflush(first + i);
  }
  _mm_mfence();
}

bool MultipliesBytes(int bits) {
  static const bool wide = __builtin_cpu_supports("avx512vnni");
  static const bool narrow = [] {
    unsigned features = 0, ignored = 0;
    __get_cpuid_count(7, 1, &features, &ignored, &ignored, &ignored);
    return (features & bit_AVXVNNI) != 0;
  }();
  return bits == 512 ? wide : bits == 256 && narrow;
}

std::string Design() {
  unsigned signature = 0, vendor = 0, ignored = 0;
  __get_cpuid(0, &ignored, &vendor, &ignored, &ignored);
  __get_cpuid(1, &signature, &ignored, &ignored, &ignored);
  const unsigned family = (signature >> 8 & 0xF) + (signature >> 20 & 0xFF);
  const unsigned model = (signature >> 4 & 0xF) | (signature >> 12 & 0xF0);
  const char* maker = vendor == signature_INTEL_ebx ? "intel"
                      : vendor == signature_AMD_ebx ? "amd"
                                                    : "other";
  return absl::StrCat(maker, "-", family, "-", model);
}

#else

void EvictFromCaches(const void* /*data*/, size_t /*bytes*/) {}
bool MultipliesBytes(int /*bits*/) { return false; }
std::string Design() { return "other"; }

#endif

}  // namespace weir::processor
