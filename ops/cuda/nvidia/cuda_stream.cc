#include "weir/ops/cuda/nvidia/cuda_stream.h"

#include <cudaTypedefs.h>

#include <algorithm>
#include <cstring>

#include "weir/core/errors.h"

namespace weir::cuda {
namespace {

constexpr size_t kStagingBytes = 4 << 20;
// The bus moves one piece while the host copies the next.
constexpr size_t kPieceBytes = 256 << 10;

constexpr std::string_view kTransfer = "copy between the host and the GPU";

class CudaGraph final : public Recording {
 public:
  CudaGraph(int gpu, cudaGraphExec_t graph, cudaStream_t stream)
      : gpu_(gpu), graph_(graph), stream_(stream) {}

  // CUDA lets a launch that is under way finish.
  ~CudaGraph() override {
    const OnGpu scope(gpu_);
    cudaGraphExecDestroy(graph_);
  }

  Status Replay() override {
    const OnGpu scope(gpu_);
    return Check(cudaGraphLaunch(graph_, stream_), "launch a graph");
  }

 private:
  int gpu_;
  cudaGraphExec_t graph_;
  cudaStream_t stream_;
};

// Whether the process has a context on that GPU. Only the driver's API tells, and the plug-in does
// not link the driver.
bool HasContext(int gpu) {
  static const auto get_state = [] {
    void* function = nullptr;
    cudaGetDriverEntryPointByVersion("cuDevicePrimaryCtxGetState", &function, /*cudaVersion=*/12000,
                                     cudaEnableDefault, nullptr);
    return reinterpret_cast<PFN_cuDevicePrimaryCtxGetState_v7000>(function);
  }();
  unsigned flags = 0;
  int active = 0;
  return get_state != nullptr && get_state(gpu, &flags, &active) == CUDA_SUCCESS && active != 0;
}

bool IsPinned(const void* data, size_t bytes) {
  return bytes != 0 && Identify(data).pinned &&
         Identify(static_cast<const char*>(data) + bytes - 1).pinned;
}

}  // namespace

int EnterGpu(int index) {
  int previous = -1;
  if (cudaGetDevice(&previous) != cudaSuccess || previous != index) cudaSetDevice(index);
  return previous;
}

// A thread that never chose a GPU reports the first. Going back there would make a context, and so
// take hundreds of megabytes on a GPU that may be another process's.
void LeaveGpu(int index, int previous) {
  if (previous != index && HasContext(previous)) cudaSetDevice(previous);
}

Whereabouts Identify(const void* address) {
  cudaPointerAttributes attributes;
  if (!Check(cudaPointerGetAttributes(&attributes, address), "identify memory").ok()) return {};
  if (attributes.type == cudaMemoryTypeDevice) return {.gpu = attributes.device};
  return {.pinned = attributes.type == cudaMemoryTypeHost};
}

Status Check(cudaError_t error, std::string_view action) {
  if (error == cudaSuccess) return {};
  cudaGetLastError();  // Or the next to ask, a library or the user's code, takes it for its own.
  return Error(
      error == cudaErrorMemoryAllocation ? StatusCode::kResourceExhausted : StatusCode::kInternal,
      "CUDA cannot ", action, ": ", cudaGetErrorString(error));
}

Result<std::unique_ptr<Stream>> CudaStream::Create(int gpu, bool overlap) {
  const OnGpu scope(gpu);
  std::unique_ptr<CudaStream> self(new CudaStream(gpu, overlap));
  cudaStream_t stream = nullptr;
  WEIR_RETURN_IF_ERROR(
      Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream"));
  self->stream_.reset(stream);
  cudaEvent_t event = nullptr;
  WEIR_RETURN_IF_ERROR(
      Check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "create an event"));
  self->event_.reset(event);
  void* memory = nullptr;
  WEIR_RETURN_IF_ERROR(Check(cudaMallocHost(&memory, kStagingBytes), "pin host memory"));
  self->staging_.reset(memory);
  WEIR_RETURN_IF_ERROR(Check(cudaMalloc(&memory, kStateBytes), "allocate a stream's state"));
  self->state_.reset(memory);
  WEIR_RETURN_IF_ERROR(self->Fill(memory, 0, kStateBytes));
  return self;
}

CudaStream::~CudaStream() {
  const OnGpu scope(gpu_);
  if (stream_ != nullptr) cudaStreamSynchronize(stream_.get());
  staging_.reset();
  state_.reset();
  event_.reset();
  stream_.reset();
}

Status CudaStream::Follow(void* stream) {
  const OnGpu scope(gpu_);
  auto* const callers = static_cast<cudaStream_t>(stream);
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  WEIR_RETURN_IF_ERROR(Check(cudaStreamIsCapturing(callers, &capture), "use the caller's stream"));
  if (capture != cudaStreamCaptureStatusNone) {
    return Unimplemented("a run cannot be enqueued on a stream that is being captured");
  }
  return Order(callers, stream_.get());
}

Status CudaStream::Lead(void* stream) {
  const OnGpu scope(gpu_);
  return Order(stream_.get(), static_cast<cudaStream_t>(stream));
}

// A wait is for what the event held at the time, so one event serves them all.
Status CudaStream::Order(cudaStream_t first, cudaStream_t second) {
  constexpr std::string_view kAction =
      "use the caller's stream, which must be on the session's GPU";
  WEIR_RETURN_IF_ERROR(Check(cudaEventRecord(event_.get(), first), kAction));
  return Check(cudaStreamWaitEvent(second, event_.get(), cudaEventWaitDefault), kAction);
}

// Calls copy(piece, offset, size) with room in the staging buffer for each piece of `bytes`.
Status CudaStream::Stage(size_t bytes, absl::FunctionRef<cudaError_t(char*, size_t, size_t)> copy) {
  for (size_t offset = 0; offset < bytes; offset += kPieceBytes) {
    const size_t size = std::min(kPieceBytes, bytes - offset);
    if (staged_bytes_ + size > kStagingBytes) WEIR_RETURN_IF_ERROR(Synchronize());
    char* piece = static_cast<char*>(staging_.get()) + staged_bytes_;
    staged_bytes_ += size;
    WEIR_RETURN_IF_ERROR(Check(copy(piece, offset, size), kTransfer));
  }
  return {};
}

Status CudaStream::CopyFromHost(void* to, const void* from, size_t bytes) {
  const OnGpu scope(gpu_);
  if (IsPinned(from, bytes)) {
    return Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, stream_.get()),
                 kTransfer);
  }
  return Stage(bytes, [&](char* piece, size_t offset, size_t size) {
    std::memcpy(piece, static_cast<const char*>(from) + offset, size);
    return cudaMemcpyAsync(static_cast<char*>(to) + offset, piece, size, cudaMemcpyHostToDevice,
                           stream_.get());
  });
}

Status CudaStream::CopyToHost(void* to, const void* from, size_t bytes) {
  const OnGpu scope(gpu_);
  if (IsPinned(to, bytes)) {
    return Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream_.get()),
                 kTransfer);
  }
  return Stage(bytes, [&](char* piece, size_t offset, size_t size) {
    deliveries_.push_back({static_cast<char*>(to) + offset, piece, size});
    return cudaMemcpyAsync(piece, static_cast<const char*>(from) + offset, size,
                           cudaMemcpyDeviceToHost, stream_.get());
  });
}

Status CudaStream::Copy(void* to, const void* from, size_t bytes) {
  const OnGpu scope(gpu_);
  return Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream_.get()), "copy");
}

Status CudaStream::Fill(void* to, int value, size_t bytes) {
  const OnGpu scope(gpu_);
  return Check(cudaMemsetAsync(to, value, bytes, stream_.get()), "fill memory");
}

Status CudaStream::Synchronize() {
  const OnGpu scope(gpu_);
  const Status status = Check(cudaStreamSynchronize(stream_.get()), "finish the queued work");
  if (status.ok()) {
    for (const auto& [to, from, bytes] : deliveries_) std::memcpy(to, from, bytes);
  }
  deliveries_.clear();
  staged_bytes_ = 0;
  return status;
}

Result<std::unique_ptr<Recording>> CudaStream::Capture(absl::FunctionRef<Status()> enqueue) {
  const OnGpu scope(gpu_);
  // The relaxed mode lets other threads allocate and wait for their streams. One that waits for the
  // whole device still spoils the capture, and the stream works again once that has been ended.
  WEIR_RETURN_IF_ERROR(
      Check(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeRelaxed), "begin a graph"));
  const Status enqueued = enqueue();
  cudaGraph_t captured = nullptr;
  const Status ended = Check(cudaStreamEndCapture(stream_.get(), &captured), "end a graph");
  const Owned<cudaGraph_t, cudaGraphDestroy> graph(captured);
  WEIR_RETURN_IF_ERROR(enqueued);
  WEIR_RETURN_IF_ERROR(ended);
  cudaGraphExec_t executable = nullptr;
  WEIR_RETURN_IF_ERROR(Check(cudaGraphInstantiate(&executable, captured), "instantiate a graph"));
  return std::make_unique<CudaGraph>(gpu_, executable, stream_.get());
}

Status CudaStream::LaunchWith(const Function& function, const Grid& grid,
                              std::span<const Argument> arguments) {
  const OnGpu scope(gpu_);
  arguments_.clear();
  for (const Argument& argument : arguments) arguments_.push_back(const_cast<void*>(argument.data));
  cudaLaunchAttribute overlap = {.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config = {.gridDim = dim3(grid.blocks_x, grid.blocks_y),
                                     .blockDim = dim3(grid.threads),
                                     .dynamicSmemBytes = static_cast<size_t>(grid.shared_bytes),
                                     .stream = stream_.get(),
                                     .attrs = &overlap,
                                     .numAttrs = overlap_ ? 1U : 0U};
  const cudaKernel_t kernel = static_cast<const CudaFunction&>(function).kernel;
  return Check(cudaLaunchKernelExC(&config, kernel, arguments_.data()), "launch a kernel");
}

}  // namespace weir::cuda
