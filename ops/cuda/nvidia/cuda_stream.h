#ifndef WEIR_OPS_CUDA_NVIDIA_CUDA_STREAM_H_
#define WEIR_OPS_CUDA_NVIDIA_CUDA_STREAM_H_

#include <cuda_runtime_api.h>

#include <memory>
#include <string_view>
#include <type_traits>
#include <vector>

#include "weir/ops/cuda/driver.h"

namespace weir::cuda {

// An error that says what CUDA could not do: "CUDA cannot <action>: out of memory".
Status Check(cudaError_t error, std::string_view action);

// CUDA works on the GPU that is current in the calling thread. ChooseGpu says which one Weir uses,
// and both make that one current.
void ChooseGpu(int index);
void EnterGpu();

// Owns a handle of one of NVIDIA's libraries.
template <auto kDestroy>
struct Destroy {
  void operator()(auto* handle) const { kDestroy(handle); }
};
template <typename Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<kDestroy>>;

struct CudaFunction final : Function {
  Owned<cudaLibrary_t, cudaLibraryUnload> library;
  cudaKernel_t kernel = nullptr;
};

// A CUDA stream that copies through pinned memory and records CUDA graphs.
class CudaStream final : public Stream {
 public:
  // With `overlap`, which needs Hopper, a kernel may start before the one before it has ended.
  static Result<std::unique_ptr<Stream>> Create(bool overlap);
  ~CudaStream() override;

  // It also readies this thread for calls on the stream.
  cudaStream_t handle() const {
    EnterGpu();
    return stream_.get();
  }

  Status CopyFromHost(void* to, const void* from, size_t bytes) override;
  Status CopyToHost(void* to, const void* from, size_t bytes) override;
  Status Copy(void* to, const void* from, size_t bytes) override;
  Status Fill(void* to, int value, size_t bytes) override;
  Result<std::unique_ptr<Recording>> Record(absl::FunctionRef<Status()> enqueue) override;

 private:
  // Bytes on their way to the staging buffer, which Synchronize hands on.
  struct Delivery {
    void* to;
    const void* from;
    size_t bytes;
  };

  explicit CudaStream(bool overlap) : overlap_(overlap) {}
  void* state() const override { return state_.get(); }
  Status Synchronize() override;
  Status LaunchWith(const Function& function, const Grid& grid,
                    std::span<const Argument> arguments) override;
  Status Stage(size_t bytes, absl::FunctionRef<cudaError_t(char*, size_t, size_t)> copy);

  const bool overlap_;
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  Owned<void*, cudaFree> state_;
  Owned<void*, cudaFreeHost> staging_;
  size_t staged_bytes_ = 0;
  std::vector<Delivery> deliveries_;
  std::vector<void*> arguments_;
};

inline cudaStream_t CudaStreamOf(const KernelArgs& args) {
  return static_cast<CudaStream&>(*args.queue).handle();
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_NVIDIA_CUDA_STREAM_H_
