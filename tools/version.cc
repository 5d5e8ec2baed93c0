#include <ostream>

#include "absl/base/config.h"
#include "absl/strings/str_format.h"
#include "google/protobuf/runtime_version.h"
#include "hwy/base.h"
#include "oneapi/dnnl/dnnl.h"
#include "weir/built_in.h"
#include "weir/core/errors.h"
#include "weir/tools/commands.h"
#include "weir/tools/version.h"

namespace weir::cli {
namespace {

// The second word of a CPU's architecture.
std::string_view InstructionSetOf(const Chip& cpu) {
  const std::string_view rest = std::string_view(cpu.architecture).substr(sizeof "cpu");
  return rest.substr(0, rest.find('-'));
}

std::string DescribeVersion(const Chip& chip) {
  return absl::StrCat(chip.name, " (", chip.architecture, ")");
}

}  // namespace

void PrintVersion(std::ostream& out) {
  const dnnl_version_t& onednn = *dnnl_version();
  const Backend backend = BuiltInBackend();
  const Chip cpu = backend.make_cpu(PoolFor(0))->chip();
  const Result<std::shared_ptr<Device>> gpu = backend.open_gpu({});
  out << "weir " << kVersion << "\n"
      << absl::StreamFormat(
             "Libraries: oneDNN %d.%d.%d, Highway %d.%d.%d, protobuf %d.%d.%d, Abseil %d.%d\n",
             onednn.major, onednn.minor, onednn.patch, HWY_MAJOR, HWY_MINOR, HWY_PATCH,
             PROTOBUF_VERSION / 1'000'000, PROTOBUF_VERSION / 1000 % 1000, PROTOBUF_VERSION % 1000,
             ABSL_LTS_RELEASE_VERSION, ABSL_LTS_RELEASE_PATCH_LEVEL)
      << "Instruction set: " << InstructionSetOf(cpu) << "\n"
      << "CPU: " << DescribeVersion(cpu) << ", " << Counted(cpu.threads, "thread") << "\n"
      << "GPU: "
      << (gpu.ok() ? DescribeVersion((*gpu)->chip())
                   : absl::StrCat("none: ", gpu.status().message()))
      << "\n";
}

}  // namespace weir::cli
