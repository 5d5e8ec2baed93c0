#ifndef WEIR_OPS_CUDA_GPU_H_
#define WEIR_OPS_CUDA_GPU_H_

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "weir/core/disk_cache.h"
#include "weir/ops/cuda/driver.h"

namespace weir::cuda {

// A driver with the functions that have been compiled for it. Any thread may use it at any time.
class Gpu {
 public:
  // Binaries are kept between processes in `cache`, unless that is empty or cannot be written.
  Gpu(std::shared_ptr<Driver> driver, std::filesystem::path cache);

  const std::shared_ptr<Driver>& driver() const { return driver_; }

  // Compiles and loads `program` the first time. The function lives as long as this does.
  Result<const Function*> FunctionFor(const Program& program);

 private:
  struct Entry {
    std::mutex mutex;  // Held while compiling, so that other programs need not wait.
    std::unique_ptr<Function> function;
  };

  Result<std::string> BinaryFor(const Program& program, const std::string& key);

  const std::shared_ptr<Driver> driver_;
  const DiskCache cache_;
  std::string version_;  // Of the compiler and of the kernel sources.
  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

inline std::filesystem::path DefaultKernelCache() { return CacheFolder("kernels"); }

// The GPU of that index, or else the one that was opened first, or else GPU 0. Sessions share its
// memory pool and its compiled kernels, so `open` makes its driver once for the whole process.
Result<Gpu*> SharedGpu(std::optional<int> index,
                       absl::FunctionRef<Result<std::shared_ptr<Driver>>(int index)> open);

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_GPU_H_
