#include "weir/ops/cuda/gpu.h"

#include <optional>

#include "weir/core/errors.h"

namespace weir::cuda {

Gpu::Gpu(std::shared_ptr<Driver> driver, std::filesystem::path cache)
    : driver_(std::move(driver)),
      cache_(std::move(cache)),
      version_(driver_->properties().compiler) {
  for (const SourceFile& file : KernelSources())
    absl::StrAppend(&version_, ChecksumText(file.text));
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
  if (std::optional<std::string> kept = cache_.Read(key)) return *std::move(kept);
  WEIR_ASSIGN_OR_RETURN(std::string binary, driver_->Compile(program));
  static_cast<void>(cache_.Write(key, binary));  // A failure only costs a later compile.
  return binary;
}

}  // namespace weir::cuda
