#include "weir/ops/cuda/gpu.h"

#include <optional>
#include <vector>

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

Result<Gpu*> SharedGpu(std::optional<int> index,
                       absl::FunctionRef<Result<std::shared_ptr<Driver>>(int)> open) {
  static std::mutex mutex;
  static auto* const opened = new std::vector<Gpu*>;  // CUDA may shut down before any destructor.
  const std::scoped_lock lock(mutex);
  for (Gpu* gpu : *opened) {
    if (!index || gpu->driver()->index() == *index) return gpu;
  }
  WEIR_ASSIGN_OR_RETURN(std::shared_ptr<Driver> driver, open(index.value_or(0)));
  return opened->emplace_back(new Gpu(std::move(driver), DefaultKernelCache()));
}

}  // namespace weir::cuda
