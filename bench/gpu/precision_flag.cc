#include "weir/bench/gpu/precision_flag.h"

#include <string>

#include "absl/flags/flag.h"
#include "weir/core/errors.h"

ABSL_FLAG(std::string, precision, "full", "full, tf32, f16 or bf16");

namespace weir {

Result<Precision> PrecisionFlag() {
  const std::string name = absl::GetFlag(FLAGS_precision);
  if (name == "full") return Precision::kFull;
  if (name == "tf32") return Precision::kTensorFloat32;
  if (name == "f16") return Precision::kFloat16;
  if (name == "bf16") return Precision::kBFloat16;
  return InvalidArgument("--precision is '", name, "', not full, tf32, f16 or bf16");
}

}  // namespace weir
