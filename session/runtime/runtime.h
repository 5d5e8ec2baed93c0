#ifndef WEIR_SESSION_RUNTIME_RUNTIME_H_
#define WEIR_SESSION_RUNTIME_RUNTIME_H_

#include <array>
#include <memory>
#include <mutex>
#include <optional>

#include "weir/core/budget.h"
#include "weir/core/buffer_pool.h"
#include "weir/graph/variable_ops.h"
#include "weir/session/runtime/backend.h"
#include "weir/session/runtime/cache.h"
#include "weir/session/runtime/constant_folding.h"
#include "weir/session/store/store_state.h"

namespace weir {

// One T for each device.
template <typename T>
struct PerDevice {
  T& operator[](DeviceType device) { return items[static_cast<int>(device)]; }
  const T& operator[](DeviceType device) const { return items[static_cast<int>(device)]; }

  std::array<T, 2> items{};
};

// What all the plans of a session share.
class Runtime {
 public:
  Runtime(const Graph& graph, const SessionOptions& options, Backend backend);

  const Graph& graph() const { return graph_; }
  const SessionOptions& options() const { return options_; }
  const Backend& backend() const { return backend_; }
  const VariableStore& store() const { return store_; }
  ThreadPool& thread_pool() const { return *thread_pool_; }
  Budget& budget() const { return *budget_; }
  Cache& cache() const { return *cache_; }
  ConstantFolder& folder() { return folder_; }

  Result<Value> Resolve(const TensorRef& ref) const;
  Result<VariableInfo> ResolveVariable(const TensorRef& ref) const;

  // Whether the options are valid and the device that they require is there.
  Status Check();

  // The device that the node or else the options ask for. Without one it is the GPU where it can
  // be.
  std::optional<DeviceType> WantedDevice(const Node& node) const;

  // The first call decides, and later ones repeat its answer.
  Status OpenGpu();

  // The GPU must be open for these to give it.
  const std::shared_ptr<Device>& device(DeviceType type) const { return devices_[type]; }
  BufferPool& pool(DeviceType type) const { return *pools_[type]; }

 private:
  const Graph graph_;
  const SessionOptions options_;
  const Backend backend_;
  const VariableStore store_;
  const std::shared_ptr<Budget> budget_;
  const std::shared_ptr<ThreadPool> thread_pool_;
  PerDevice<std::shared_ptr<Device>> devices_;
  PerDevice<std::shared_ptr<BufferPool>> pools_;
  const std::shared_ptr<Cache> cache_;
  ConstantFolder folder_;
  std::once_flag gpu_opened_;
  Status gpu_status_;
};

struct [[gnu::visibility("hidden")]] SessionAccess {
  static const std::shared_ptr<Runtime>& RuntimeOf(const Session& session);
};

}  // namespace weir

#endif  // WEIR_SESSION_RUNTIME_RUNTIME_H_
