#include "weir/ops/cuda/driver.h"

#include "absl/strings/str_cat.h"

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

}  // namespace weir::cuda
