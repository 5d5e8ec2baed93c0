// The options of sessions and contexts, and the devices that they have.

#ifndef WEIR_C_CONFIG_H_
#define WEIR_C_CONFIG_H_

#include <optional>

#include "tensorflow/c/c_api.h"
#include "weir/session/session.h"

struct TF_SessionOptions {
  bool remote = false;
  int threads = 0;
  bool allows_gpu = true;    // For a node whose device is one.
  bool prefers_gpu = false;  // For the other nodes too.
  std::optional<int> gpu_index;
  int64_t timeout_in_ms = 0;
};

namespace weir::c_api {

inline constexpr char kCpuName[] = "/job:localhost/replica:0/task:0/device:CPU:0";

Session OpenSession(const Graph& graph, const TF_SessionOptions& options,
                    const VariableStore& store = {});

TF_DeviceList* NewDeviceList(bool with_gpu);

}  // namespace weir::c_api

#endif  // WEIR_C_CONFIG_H_
