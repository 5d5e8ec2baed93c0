#include "weir/ops/cpu/simd/instructions.h"

#include <algorithm>
#include <atomic>

#include "absl/strings/str_join.h"
#include "hwy/targets.h"
#include "weir/core/errors.h"
#include "weir/core/intrinsics/processor.h"

namespace weir::cpu {
namespace {

struct InstructionSet {
  std::string_view name;
  int64_t target;
  int vnni_bits = 0;
};

constexpr InstructionSet kInstructionSets[] = {{"sse2", HWY_SSE2},
                                               {"avx2", HWY_AVX2},
                                               {"avx2_vnni", HWY_AVX2, 256},
                                               {"avx512", HWY_AVX3},
                                               {"avx512_vnni", HWY_AVX3, 512}};

std::atomic<bool> allows_vnni = true;

bool Runs(const InstructionSet& set) {
  static const int64_t targets = hwy::SupportedTargets();  // Before any is disabled.
  return (targets & set.target) != 0 &&
         (set.vnni_bits == 0 || processor::MultipliesBytes(set.vnni_bits));
}

}  // namespace

std::vector<std::string_view> InstructionSets() {
  std::vector<std::string_view> names;
  for (const InstructionSet& set : kInstructionSets) {
    if (Runs(set)) names.push_back(set.name);
  }
  return names;
}

Status UseInstructions(std::string_view name) {
  const InstructionSet* set = std::ranges::find(kInstructionSets, name, &InstructionSet::name);
  const bool named = set != std::end(kInstructionSets) && Runs(*set);
  if (!named && !name.empty()) {
    return InvalidArgument("the instructions are '", name, "', but this machine has only ",
                           absl::StrJoin(InstructionSets(), ", "));
  }
  // The better a target is, the lower is its bit.
  hwy::DisableTargets(named ? set->target - 1 : 0);
  allows_vnni = !named || set->vnni_bits != 0;
  return {};
}

bool UsesVnni(int bits) { return allows_vnni && processor::MultipliesBytes(bits); }

}  // namespace weir::cpu
