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

// CUDA works on the GPU that is current in the calling thread. EnterGpu makes one current, and
// returns the one that was, for LeaveGpu. A failure shows in the call that follows.
int EnterGpu(int index);
void LeaveGpu(int index, int previous);

// Those two, as a scope. A run is always within one, and so is the preparing of its kernels.
class OnGpu {
 public:
  explicit OnGpu(int index) : index_(index), previous_(EnterGpu(index)) {}
  ~OnGpu() { LeaveGpu(index_, previous_); }
  OnGpu(const OnGpu&) = delete;
  OnGpu& operator=(const OnGpu&) = delete;

 private:
  const int index_;
  const int previous_;
};

// What CUDA knows of an address.
Whereabouts Identify(const void* address);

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

// A CUDA stream that records CUDA graphs, and stages the copies of host memory that is not pinned.
class CudaStream final : public Stream {
 public:
  // With `overlap`, which needs Hopper, a kernel may start before the one before it has ended.
  static Result<std::unique_ptr<Stream>> Create(int gpu, bool overlap);
  ~CudaStream() override;

  // It also makes the stream's GPU current, for a library's call.
  cudaStream_t handle() const {
    EnterGpu(gpu_);
    return stream_.get();
  }

  void* native() override { return stream_.get(); }
  Status Follow(void* stream) override;
  Status Lead(void* stream) override;
  Status CopyFromHost(void* to, const void* from, size_t bytes) override;
  Status CopyToHost(void* to, const void* from, size_t bytes) override;
  Status Copy(void* to, const void* from, size_t bytes) override;
  Status Fill(void* to, int value, size_t bytes) override;
  Result<std::unique_ptr<Recording>> Capture(absl::FunctionRef<Status()> enqueue) override;

 private:
  // Bytes on their way to the staging buffer, which Synchronize hands on.
  struct Delivery {
    void* to;
    const void* from;
    size_t bytes;
  };

  CudaStream(int gpu, bool overlap) : gpu_(gpu), overlap_(overlap) {}
  void* state() const override { return state_.get(); }
  Status Synchronize() override;
  Status LaunchWith(const Function& function, const Grid& grid,
                    std::span<const Argument> arguments) override;
  Status Stage(size_t bytes, absl::FunctionRef<cudaError_t(char*, size_t, size_t)> copy);
  Status Order(cudaStream_t first, cudaStream_t second);

  const int gpu_;
  const bool overlap_;
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  Owned<cudaEvent_t, cudaEventDestroy> event_;
  Owned<void*, cudaFree> state_;
  Owned<void*, cudaFreeHost> staging_;
  size_t staged_bytes_ = 0;
  std::vector<Delivery> deliveries_;
  std::vector<void*> arguments_;
};

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_NVIDIA_CUDA_STREAM_H_
