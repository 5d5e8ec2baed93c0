#include "weir/ops/cuda/driver.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "weir/core/errors.h"

namespace weir::cuda {

std::string Program::Source() const {
  return absl::StrCat("#include \"weir/ops/cuda/kernels/", file,
                      "\"\nusing namespace weir::cuda;\n", definitions, "\n");
}

std::span<const SourceFile> KernelSources() {
  static constexpr SourceFile kFiles[] = {
#include "ops/cuda/kernel_sources.inc"
  };
  return kFiles;
}

Status Stream::Wait() {
  BadIndex bad{};
  if (expects_bad_indices_) WEIR_RETURN_IF_ERROR(CopyToHost(&bad, bad_index(), sizeof(bad)));
  WEIR_RETURN_IF_ERROR(Synchronize());
  if (bad.kind == BadIndex::kNone) return {};
  WEIR_RETURN_IF_ERROR(Fill(bad_index(), 0, sizeof(bad)));
  if (bad.kind == BadIndex::kZeroDivisor)
    return InvalidArgument("integer division by zero on the GPU");
  if (bad.kind == BadIndex::kNegativeExponent)
    return InvalidArgument("an integer cannot be raised to a negative power");
  if (bad.kind == BadIndex::kWorded) {
    return InvalidArgument(
        absl::Substitute(std::string_view(bad.words), bad.position, bad.value, bad.limit));
  }
  constexpr std::string_view kPlaces[] = {"", "a gather or a scatter on the GPU: indices",
                                          "a cross-entropy on the GPU: labels",
                                          "a sum of segments on the GPU: ids"};
  return InvalidArgument(kPlaces[bad.kind], "[", bad.position, "] is ", bad.value, ", not in [0, ",
                         bad.limit, ")");
}

}  // namespace weir::cuda
