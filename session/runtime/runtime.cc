#include "weir/session/runtime/runtime.h"

#include "absl/strings/match.h"
#include "weir/core/cores/topology.h"
#include "weir/core/errors.h"
#include "weir/core/os/machine.h"

namespace weir {
namespace {

constexpr int kMostThreads = 1024;

// A pool only ever holds buffers that runs of this session have needed.
constexpr int64_t kIdleHostBytes = int64_t{256} << 20;
constexpr size_t kIdleGpuBytes = size_t{2} << 30;

// Room for some dozens of shapes of a network on Weir's own kernels, and for a few on oneDNN's.
constexpr int64_t kCacheBytes = int64_t{32} << 20;

// What is kept only to save time stays a small part of the limit, so it seldom has to be reclaimed.
size_t SpareBytes(const Limits& limits, int64_t most) {
  return std::clamp<int64_t>(limits.memory_bytes / 8, 0, most);
}

// Two hyperthreads share their core's multipliers, and a loop waits for a thread whose memory is on
// another node.
int DefaultThreads() {
  const int usable = UsableCores();
  return std::min(usable, Topology::OfThisMachine().AllowedCoresInOneNode().value_or(usable));
}

}  // namespace

std::shared_ptr<ThreadPool> PoolFor(int threads) {
  if (threads == 0) return ThreadPool::Shared(DefaultThreads());
  return ThreadPool::Shared(0 < threads && threads <= kMostThreads ? threads : 1);
}

Runtime::Runtime(const Graph& graph, const SessionOptions& options, Backend backend)
    : graph_(graph),
      options_(options),
      backend_(std::move(backend)),
      store_(options.store.value_or(VariableStore())),
      budget_(std::make_shared<Budget>(options.limits)),
      thread_pool_(PoolFor(options.threads)),
      devices_{{backend_.make_cpu(thread_pool_)}},
      pools_{{std::make_shared<BufferPool>(HostMemory(),
                                           SpareBytes(budget_->limits(), kIdleHostBytes))}},
      cache_(std::make_shared<Cache>(SpareBytes(budget_->limits(), kCacheBytes))),
      folder_(devices_[kCpu]) {
  budget_->AddReclaimable(pools_[kCpu]);
  budget_->AddReclaimable(cache_);
}

Status Runtime::Check() {
  if (options_.threads < 0 || options_.threads > kMostThreads) {
    return InvalidArgument("a session takes 0 to ", kMostThreads, " threads, not ",
                           options_.threads);
  }
  return options_.device == kGpu ? OpenGpu() : Status();
}

Output TensorRef::In(const Graph& graph) const {
  const auto* output = std::get_if<Output>(&ref_);
  if (output == nullptr) return graph.Find(*std::get_if<std::string>(&ref_));
  if (output->ok() &&
      GraphAccess::ValueOf(*output).node->graph != GraphAccess::State(graph).get()) {
    return Output(InvalidArgument("'", output->name(), "' belongs to another graph"));
  }
  return *output;
}

Result<Value> Runtime::Resolve(const TensorRef& ref) const {
  const Output output = ref.In(graph_);
  if (!output.ok()) return output.status();
  return GraphAccess::ValueOf(output);
}

Result<VariableInfo> Runtime::ResolveVariable(const TensorRef& ref) const {
  WEIR_ASSIGN_OR_RETURN(const Value value, Resolve(ref));
  if (IsVariable(*value.node) && value.node->inferred) return InfoOf(*value.node);
  return InvalidArgument(value.node->Describe(), " is not a variable");
}

std::optional<DeviceType> Runtime::WantedDevice(const Node& node) const {
  if (absl::StrContainsIgnoreCase(node.device, "gpu")) return kGpu;
  if (absl::StrContainsIgnoreCase(node.device, "cpu")) return kCpu;
  return options_.device;
}

Status Runtime::OpenGpu() {
  std::call_once(gpu_opened_, [&] {
    Result<std::shared_ptr<Device>> gpu = backend_.open_gpu({options_.precision, options_.gpu});
    gpu_status_ = gpu.status().WithContext("no GPU");
    if (!gpu.ok()) return;
    devices_[kGpu] = *gpu;
    pools_[kGpu] = std::make_shared<BufferPool>((*gpu)->memory(), kIdleGpuBytes);
  });
  return gpu_status_;
}

}  // namespace weir
