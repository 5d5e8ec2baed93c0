#include "weir/ops/cpu/chip.h"

#include <cpuid.h>

#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "hwy/timer.h"
#include "weir/ops/cpu/tile_loops.h"

namespace weir::cpu {
namespace {

// "intel-6-85", with the numbers that Linux shows.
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

std::string Brand() {
  char text[100] = {};
  hwy::platform::GetCpuString(text);
  return std::string(absl::StripAsciiWhitespace(text));
}

}  // namespace

Chip ThisChip(int threads) {
  // Asking takes a virtual machine many microseconds.
  static const auto* const known = new Chip{Design(), Brand()};
  const int64_t lanes = FindTileLoops().panel_width / 2;
  const char* instructions = lanes == 16 ? "avx512" : lanes == 8 ? "avx2" : "sse2";
  return {absl::StrCat("cpu-", instructions, "-", known->architecture), known->name, threads};
}

}  // namespace weir::cpu
