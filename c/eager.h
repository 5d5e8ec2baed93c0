// The eager API's contexts and handles.

#ifndef WEIR_C_EAGER_H_
#define WEIR_C_EAGER_H_

#include <memory>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "tensorflow/c/eager/c_api.h"
#include "weir/c/config.h"
#include "weir/c/tensor.h"
#include "weir/core/os/fork_safety.h"
#include "weir/graph/import.h"
#include "weir/session/lru_cache.h"

struct TFE_ContextOptions {
  TF_SessionOptions session;
  TFE_ContextDevicePlacementPolicy policy = TFE_DEVICE_PLACEMENT_SILENT;
};

struct TFE_Context {
  // Each op is compiled as a graph of its own. The store has the streams of the random ones.
  struct Compiled {
    static constexpr size_t kCachedPlans = 128;

    weir::LruCache<weir::Plan> plans{kCachedPlans};
    weir::VariableStore store;
  };

  explicit TFE_Context(const TFE_ContextOptions& options) : options(options) {}

  // Runs an op that the engine has, whose attributes are complete.
  weir::Result<std::vector<weir::Tensor>> Run(const weir::NodeRecord& node,
                                              std::span<const weir::Tensor> inputs);

  const TFE_ContextOptions options;

  weir::Mutex mutex;  // It guards these two.
  std::shared_ptr<Compiled> compiled = std::make_shared<Compiled>();
  absl::flat_hash_map<std::thread::id, TFE_ContextDevicePlacementPolicy> policies;
};

struct TFE_TensorHandle {
  TF_Tensor tensor;
};

namespace weir::c_api {

// Whether the name is empty or the CPU's.
Status CheckDevice(const char* name);

}  // namespace weir::c_api

#endif  // WEIR_C_EAGER_H_
