#include "weir/ops/cuda/nvidia/cuda_driver.h"

#include <cstdint>
#include <cstring>
#include <mutex>

#include "absl/container/flat_hash_set.h"
#include "weir/core/errors.h"
#include "weir/ops/cuda/nvidia/cuda_stream.h"
#include "weir/ops/cuda/nvidia/nvrtc.h"

namespace weir::cuda {
namespace {

constexpr int kAmpere = 80;  // The first with asynchronous copies to shared memory.
constexpr int kHopper = 90;  // The first on which consecutive kernels can overlap.

// Freed memory up to this much stays in the pool, where taking it again stalls nothing.
constexpr uint64_t kPooledBytes = uint64_t{256} << 20;

class PinnedMemory final : public Memory {
 public:
  explicit PinnedMemory(int gpu) : gpu_(gpu) {}

  DeviceType type() const override { return kCpu; }
  size_t alignment() const override { return 64; }

  void* Allocate(size_t bytes) override {
    const OnGpu scope(gpu_);
    void* data = nullptr;
    // Portable memory counts as pinned for every GPU.
    return Check(cudaHostAlloc(&data, bytes, cudaHostAllocPortable), "pin").ok() ? data : nullptr;
  }

  void Free(void* data) override {
    const OnGpu scope(gpu_);
    cudaFreeHost(data);
  }

  Status CopyFromHost(void* to, const void* from, size_t bytes) override {
    std::memcpy(to, from, bytes);
    return {};
  }

  Status CopyToHost(void* to, const void* from, size_t bytes) override {
    return CopyFromHost(to, from, bytes);
  }

 private:
  const int gpu_;
};

class CudaDriver final : public Driver {
 public:
  CudaDriver(int index, const cudaDeviceProp& device, int architecture, cudaMemPool_t pool)
      : architecture_(architecture),
        properties_{.name = device.name,
                    .multiprocessors = device.multiProcessorCount,
                    .max_shared_bytes = static_cast<int>(device.sharedMemPerBlockOptin),
                    .compiler = DescribeNvrtc(architecture),
                    .cache_bytes = static_cast<size_t>(device.l2CacheSize),
                    .index = index},
        pool_(pool),
        pinned_(std::make_shared<PinnedMemory>(index)) {}

  const GpuProperties& properties() const override { return properties_; }
  size_t alignment() const override { return 256; }

  const std::shared_ptr<Memory>& pinned_memory() const override { return pinned_; }

  void* Allocate(size_t bytes) override {
    constexpr std::string_view kAction = "allocate";
    const OnGpu scope(index());
    void* data = nullptr;
    // The wait makes the memory valid on every stream.
    if (!Check(cudaMallocFromPoolAsync(&data, bytes, pool_.get(), cudaStreamPerThread), kAction)
             .ok() ||
        !Check(cudaStreamSynchronize(cudaStreamPerThread), kAction).ok()) {
      return nullptr;
    }
    const std::scoped_lock lock(mutex_);
    allocations_.insert(data);
    return data;
  }

  void Free(void* data) override {
    const OnGpu scope(index());
    const std::scoped_lock lock(mutex_);
    allocations_.erase(data);
    cudaFreeAsync(data, cudaStreamPerThread);
  }

  // A run asks about each of its variables, and the set answers faster than CUDA.
  Whereabouts Locate(const void* address) const override {
    if (const std::scoped_lock lock(mutex_); allocations_.contains(address))
      return {.gpu = index()};
    const OnGpu scope(index());
    return Identify(address);
  }

  Status CopyFromHost(void* to, const void* from, size_t bytes) override {
    return CopyAndWait(to, from, bytes, cudaMemcpyHostToDevice);
  }

  Status CopyToHost(void* to, const void* from, size_t bytes) override {
    return CopyAndWait(to, from, bytes, cudaMemcpyDeviceToHost);
  }

  Result<std::unique_ptr<Stream>> NewStream() override {
    return CudaStream::Create(index(), /*overlap=*/architecture_ >= kHopper);
  }

  Result<std::string> Compile(const Program& program) override {
    return CompileCubin(program, architecture_);
  }

  Result<std::unique_ptr<Function>> Load(const std::string& binary) override {
    constexpr std::string_view kAction = "load a kernel";
    const OnGpu scope(index());
    auto function = std::make_unique<CudaFunction>();
    const std::string cubin = binary.substr(binary.find('\0') + 1);
    cudaLibrary_t library = nullptr;
    WEIR_RETURN_IF_ERROR(
        Check(cudaLibraryLoadData(&library, cubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0),
              kAction));
    function->library.reset(library);
    WEIR_RETURN_IF_ERROR(
        Check(cudaLibraryGetKernel(&function->kernel, library, binary.c_str()), kAction));
    WEIR_RETURN_IF_ERROR(
        Check(cudaFuncSetAttribute(function->kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                   properties_.max_shared_bytes),
              kAction));
    return function;
  }

 private:
  int Enter() const override { return EnterGpu(index()); }
  void Leave(int previous) const override { LeaveGpu(index(), previous); }

  Status CopyAndWait(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) const {
    constexpr std::string_view kAction = "copy between the host and the GPU";
    const OnGpu scope(index());
    WEIR_RETURN_IF_ERROR(
        Check(cudaMemcpyAsync(to, from, bytes, kind, cudaStreamPerThread), kAction));
    return Check(cudaStreamSynchronize(cudaStreamPerThread), kAction);
  }

  const int architecture_;
  const GpuProperties properties_;
  const Owned<cudaMemPool_t, cudaMemPoolDestroy> pool_;
  const std::shared_ptr<Memory> pinned_;
  mutable std::mutex mutex_;
  absl::flat_hash_set<const void*> allocations_;
};

template <typename... Parts>
Status Unavailable(const Parts&... parts) {
  return Error(StatusCode::kUnavailable, parts...);
}

Status CheckDriverVersion() {
  constexpr int kNeeded = CUDART_VERSION / 1000;
  int version = 0;
  cudaDriverGetVersion(&version);
  if (version == 0) return Unavailable("no NVIDIA driver is installed (libcuda.so.1 is missing)");
  if (version / 1000 < kNeeded) {
    return Unavailable("the NVIDIA driver supports CUDA ", version / 1000, ".", version % 1000 / 10,
                       ", but Weir was built for CUDA ", kNeeded);
  }
  return {};
}

}  // namespace

Result<std::shared_ptr<Driver>> OpenCudaDriver(int index) {
  WEIR_RETURN_IF_ERROR(CheckDriverVersion());
  cudaDeviceProp device;
  if (const cudaError_t error = cudaGetDeviceProperties(&device, index); error != cudaSuccess) {
    cudaGetLastError();
    return Unavailable("the NVIDIA driver finds no GPU ", index, ": ", cudaGetErrorString(error));
  }
  const int architecture = 10 * device.major + device.minor;
  if (architecture < kAmpere) {
    return Unavailable("the ", device.name, " has compute capability ", device.major, ".",
                       device.minor, ", but Weir needs 8.0 or later");
  }

  const OnGpu scope(index);
  const cudaMemPoolProps placement = {.allocType = cudaMemAllocationTypePinned,
                                      .location = {cudaMemLocationTypeDevice, index}};
  cudaMemPool_t pool = nullptr;
  WEIR_RETURN_IF_ERROR(Check(cudaMemPoolCreate(&pool, &placement), "create a memory pool"));
  auto driver = std::make_shared<CudaDriver>(index, device, architecture, pool);
  uint64_t threshold = kPooledBytes;
  WEIR_RETURN_IF_ERROR(
      Check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold),
            "set up a memory pool"));
  return driver;
}

}  // namespace weir::cuda
