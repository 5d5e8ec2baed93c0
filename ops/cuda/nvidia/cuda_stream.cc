#include "weir/ops/cuda/nvidia/cuda_stream.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "weir/core/errors.h"

namespace weir::cuda {
namespace {

constexpr size_t kStagingBytes = 4 << 20;
// The bus moves one piece while the host copies the next.
constexpr size_t kPieceBytes = 256 << 10;

constinit std::atomic<int> chosen_gpu = 0;

class CudaGraph final : public Recording {
 public:
  CudaGraph(cudaGraphExec_t graph, cudaStream_t stream) : graph_(graph), stream_(stream) {}

  Status Replay() override {
    EnterGpu();
    return Check(cudaGraphLaunch(graph_.get(), stream_), "launch a graph");
  }

 private:
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> graph_;
  cudaStream_t stream_;
};

}  // namespace

void ChooseGpu(int index) {
  chosen_gpu = index;
  EnterGpu();
}

// A failure shows in the call that follows.
void EnterGpu() {
  int current = 0;
  if (cudaGetDevice(&current) != cudaSuccess || current != chosen_gpu) cudaSetDevice(chosen_gpu);
}

Status Check(cudaError_t error, std::string_view action) {
  if (error == cudaSuccess) return {};
  return Error(
      error == cudaErrorMemoryAllocation ? StatusCode::kResourceExhausted : StatusCode::kInternal,
      "CUDA cannot ", action, ": ", cudaGetErrorString(error));
}

Result<std::unique_ptr<Stream>> CudaStream::Create(bool overlap) {
  std::unique_ptr<CudaStream> self(new CudaStream(overlap));
  cudaStream_t stream = nullptr;
  WEIR_RETURN_IF_ERROR(
      Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream"));
  self->stream_.reset(stream);
  void* memory = nullptr;
  WEIR_RETURN_IF_ERROR(Check(cudaMallocHost(&memory, kStagingBytes), "pin host memory"));
  self->staging_.reset(memory);
  WEIR_RETURN_IF_ERROR(Check(cudaMalloc(&memory, kStateBytes), "allocate a stream's state"));
  self->state_.reset(memory);
  WEIR_RETURN_IF_ERROR(self->Fill(memory, 0, kStateBytes));
  return self;
}

CudaStream::~CudaStream() {
  if (stream_ != nullptr) cudaStreamSynchronize(handle());
}

// Calls copy(piece, offset, size) with room in the staging buffer for each piece of `bytes`.
Status CudaStream::Stage(size_t bytes, absl::FunctionRef<cudaError_t(char*, size_t, size_t)> copy) {
  for (size_t offset = 0; offset < bytes; offset += kPieceBytes) {
    const size_t size = std::min(kPieceBytes, bytes - offset);
    if (staged_bytes_ + size > kStagingBytes) WEIR_RETURN_IF_ERROR(Synchronize());
    char* piece = static_cast<char*>(staging_.get()) + staged_bytes_;
    staged_bytes_ += size;
    WEIR_RETURN_IF_ERROR(Check(copy(piece, offset, size), "copy between the host and the GPU"));
  }
  return {};
}

Status CudaStream::CopyFromHost(void* to, const void* from, size_t bytes) {
  return Stage(bytes, [&](char* piece, size_t offset, size_t size) {
    std::memcpy(piece, static_cast<const char*>(from) + offset, size);
    return cudaMemcpyAsync(static_cast<char*>(to) + offset, piece, size, cudaMemcpyHostToDevice,
                           handle());
  });
}

Status CudaStream::CopyToHost(void* to, const void* from, size_t bytes) {
  return Stage(bytes, [&](char* piece, size_t offset, size_t size) {
    deliveries_.push_back({static_cast<char*>(to) + offset, piece, size});
    return cudaMemcpyAsync(piece, static_cast<const char*>(from) + offset, size,
                           cudaMemcpyDeviceToHost, handle());
  });
}

Status CudaStream::Copy(void* to, const void* from, size_t bytes) {
  return Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, handle()), "copy");
}

Status CudaStream::Fill(void* to, int value, size_t bytes) {
  return Check(cudaMemsetAsync(to, value, bytes, handle()), "fill memory");
}

Status CudaStream::Synchronize() {
  const Status status = Check(cudaStreamSynchronize(handle()), "finish the queued work");
  if (status.ok()) {
    for (const auto& [to, from, bytes] : deliveries_) std::memcpy(to, from, bytes);
  }
  deliveries_.clear();
  staged_bytes_ = 0;
  return status;
}

Result<std::unique_ptr<Recording>> CudaStream::Record(absl::FunctionRef<Status()> enqueue) {
  // The relaxed mode lets other threads allocate and synchronise in the meantime.
  WEIR_RETURN_IF_ERROR(
      Check(cudaStreamBeginCapture(handle(), cudaStreamCaptureModeRelaxed), "begin a graph"));
  const Status enqueued = enqueue();
  cudaGraph_t captured = nullptr;
  const cudaError_t ended = cudaStreamEndCapture(handle(), &captured);
  const Owned<cudaGraph_t, cudaGraphDestroy> graph(captured);
  WEIR_RETURN_IF_ERROR(enqueued);
  WEIR_RETURN_IF_ERROR(Check(ended, "end a graph"));
  cudaGraphExec_t executable = nullptr;
  WEIR_RETURN_IF_ERROR(Check(cudaGraphInstantiate(&executable, captured), "instantiate a graph"));
  return std::make_unique<CudaGraph>(executable, handle());
}

Status CudaStream::LaunchWith(const Function& function, const Grid& grid,
                              std::span<const Argument> arguments) {
  arguments_.clear();
  for (const Argument& argument : arguments) arguments_.push_back(const_cast<void*>(argument.data));
  cudaLaunchAttribute overlap = {.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config = {.gridDim = dim3(grid.blocks_x, grid.blocks_y),
                                     .blockDim = dim3(grid.threads),
                                     .dynamicSmemBytes = static_cast<size_t>(grid.shared_bytes),
                                     .stream = handle(),
                                     .attrs = &overlap,
                                     .numAttrs = overlap_ ? 1U : 0U};
  const cudaKernel_t kernel = static_cast<const CudaFunction&>(function).kernel;
  return Check(cudaLaunchKernelExC(&config, kernel, arguments_.data()), "launch a kernel");
}

}  // namespace weir::cuda
