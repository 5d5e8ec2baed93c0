#include "weir/ops/cpu/simd/chip.h"

#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "hwy/timer.h"
#include "weir/core/intrinsics/processor.h"
#include "weir/ops/cpu/simd/tile_loops.h"

namespace weir::cpu {
namespace {

std::string Brand() {
  char text[100] = {};
  hwy::platform::GetCpuString(text);
  return std::string(absl::StripAsciiWhitespace(text));
}

}  // namespace

Chip ThisChip(int threads) {
  // Asking takes a virtual machine many microseconds.
  static const auto* const known = new Chip{processor::Design(), Brand()};
  const int64_t lanes = FindTileLoops().panel_width / 2;
  const char* instructions = lanes == 16 ? "avx512" : lanes == 8 ? "avx2" : "sse2";
  return {absl::StrCat("cpu-", instructions, "-", known->architecture), known->name, threads};
}

}  // namespace weir::cpu
