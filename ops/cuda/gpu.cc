#include "weir/ops/cuda/gpu.h"

#include <cstdlib>
#include <fstream>
#include <optional>
#include <random>
#include <sstream>

#include "absl/crc/crc32c.h"
#include "absl/strings/strip.h"
#include "weir/core/errors.h"

namespace weir::cuda {
namespace {

namespace fs = std::filesystem;

constexpr size_t kChecksumDigits = 8;

std::string Checksum(std::string_view bytes) {
  const auto sum = static_cast<uint32_t>(absl::ComputeCrc32c(bytes));
  return absl::StrCat(absl::Hex(sum, absl::kZeroPad8));
}

// A cache file holds its key, the binary's checksum and the binary. Anything else is a miss.
std::optional<std::string> ReadBinary(const fs::path& path, std::string_view key) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  std::string_view rest = contents.view();
  if (!absl::ConsumePrefix(&rest, key) || rest.size() < kChecksumDigits) return std::nullopt;
  const std::string_view binary = rest.substr(kChecksumDigits);
  if (!rest.starts_with(Checksum(binary))) return std::nullopt;
  return std::string(binary);
}

// The rename keeps other processes from seeing half a file. A failure only costs a later compile.
void WriteBinary(const fs::path& path, std::string_view key, std::string_view binary) {
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  const fs::path draft = absl::StrCat(path.string(), ".", std::random_device()());
  std::ofstream(draft, std::ios::binary) << key << Checksum(binary) << binary;
  fs::rename(draft, path, ignored);
}

}  // namespace

Gpu::Gpu(std::shared_ptr<Driver> driver, fs::path cache)
    : driver_(std::move(driver)),
      cache_(std::move(cache)),
      version_(driver_->properties().compiler) {
  for (const SourceFile& file : KernelSources()) absl::StrAppend(&version_, Checksum(file.text));
}

Result<const Function*> Gpu::FunctionFor(const Program& program) {
  const std::string key = absl::StrCat(program.Source(), program.entry, "\n");
  Entry& entry = [&]() -> Entry& {
    const std::scoped_lock lock(mutex_);
    return entries_[key];
  }();
  const std::scoped_lock lock(entry.mutex);
  if (entry.function == nullptr) {
    WEIR_ASSIGN_OR_RETURN(const std::string binary, BinaryFor(program, key + version_));
    WEIR_ASSIGN_OR_RETURN(entry.function, driver_->Load(binary));
  }
  return entry.function.get();
}

Result<std::string> Gpu::BinaryFor(const Program& program, const std::string& key) {
  if (cache_.empty()) return driver_->Compile(program);
  const fs::path path = cache_ / Checksum(key);
  if (std::optional<std::string> kept = ReadBinary(path, key)) return *std::move(kept);
  WEIR_ASSIGN_OR_RETURN(std::string binary, driver_->Compile(program));
  WriteBinary(path, key, binary);
  return binary;
}

fs::path DefaultKernelCache() {
  for (const auto& [variable, below] : {std::pair{"WEIR_CACHE_DIR", "kernels"},
                                        {"XDG_CACHE_HOME", "weir/kernels"},
                                        {"HOME", ".cache/weir/kernels"}}) {
    const char* root = std::getenv(variable);
    if (root != nullptr && *root != '\0') return fs::path(root) / below;
  }
  return {};
}

}  // namespace weir::cuda
