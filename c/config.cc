#include "weir/c/config.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "weir/built_in.h"
#include "weir/c/buffer.h"
#include "weir/c/status.h"
#include "weir/proto/c_api.pb.h"

struct TF_DeviceList {
  int count;  // The CPU, and then any GPU.
};

namespace weir::c_api {
namespace {

constexpr int kMostThreads = 1024;

// TensorFlow reports this for a CPU, whatever the machine has.
constexpr int64_t kNominalBytes = int64_t{256} << 20;

// One of the two values, by the device's type.
template <typename T>
T Property(const TF_DeviceList* list, int index, TF_Status* status, T of_cpu, T of_gpu, T none) {
  return GuardOr(none, status, [&]() -> Result<T> {
    if (list == nullptr) return InvalidArgument("the list of devices is null");
    if (0 <= index && index < list->count) return index == 0 ? of_cpu : of_gpu;
    return InvalidArgument("the list has ", Counted(list->count, "device"),
                           ", and so none with the index ", index);
  });
}

// A session uses one GPU, which is the first in the list.
Result<std::optional<int>> FirstVisibleGpu(std::string_view list) {
  std::optional<int> first;
  for (const std::string_view entry : absl::StrSplit(list, ',', absl::SkipWhitespace())) {
    int index = 0;
    if (!absl::SimpleAtoi(entry, &index) || index < 0) {
      return InvalidArgument("visible_device_list is '", list, "', but must list GPUs by number");
    }
    first = first.value_or(index);
  }
  return first;
}

}  // namespace

Session OpenSession(const Graph& graph, const TF_SessionOptions& options,
                    const VariableStore& store) {
  // TensorFlow's threads flush denormals too.
  const SessionOptions settings{.threads = options.threads,
                                .device = options.prefers_gpu ? kAutoDevice : kCpu,
                                .flush_denormals = true,
                                .store = store,
                                .gpu = options.gpu_index};
  Backend backend = BuiltInBackend(settings);
  if (!options.allows_gpu) {
    backend.open_gpu = [](const DeviceOptions&) -> Result<std::shared_ptr<Device>> {
      return Error(StatusCode::kUnavailable, "the options allow none");
    };
  }
  return MakeSession(graph, settings, std::move(backend));
}

TF_DeviceList* NewDeviceList(bool with_gpu) { return new TF_DeviceList{with_gpu ? 2 : 1}; }

extern "C" {

TF_SessionOptions* TF_NewSessionOptions() { return New<TF_SessionOptions>(); }

void TF_DeleteSessionOptions(TF_SessionOptions* options) { delete options; }

void TF_SetTarget(TF_SessionOptions* options, const char* target) {
  options->remote = !absl::NullSafeStringView(target).empty();
}

void TF_SetConfig(TF_SessionOptions* options, const void* bytes, size_t length, TF_Status* status) {
  Guard(status, [&]() -> Status {
    proto::ConfigProto config;
    WEIR_RETURN_IF_ERROR(Parse(bytes, length, config));
    WEIR_ASSIGN_OR_RETURN(options->gpu_index,
                          FirstVisibleGpu(config.gpu_options().visible_device_list()));
    // One pool serves both purposes. A count that is left to the library within ops is every core.
    const int within = config.intra_op_parallelism_threads();
    const int between = config.inter_op_parallelism_threads();
    options->threads = within > 0 ? std::min(std::max(within, between), kMostThreads) : 0;
    const auto gpus = config.device_count().find("GPU");
    options->allows_gpu = gpus == config.device_count().end() || gpus->second > 0;
    options->prefers_gpu =
        options->allows_gpu && (gpus != config.device_count().end() || options->gpu_index);
    options->timeout_in_ms = config.operation_timeout_in_ms();
    return {};
  });
}

void TF_DeleteDeviceList(TF_DeviceList* list) { delete list; }

int TF_DeviceListCount(const TF_DeviceList* list) { return list != nullptr ? list->count : 0; }

const char* TF_DeviceListName(const TF_DeviceList* list, int index, TF_Status* status) {
  return Property<const char*>(list, index, status, kCpuName,
                               "/job:localhost/replica:0/task:0/device:GPU:0", nullptr);
}

const char* TF_DeviceListType(const TF_DeviceList* list, int index, TF_Status* status) {
  return Property<const char*>(list, index, status, "CPU", "GPU", nullptr);
}

int64_t TF_DeviceListMemoryBytes(const TF_DeviceList* list, int index, TF_Status* status) {
  return Property<int64_t>(list, index, status, kNominalBytes, kNominalBytes, -1);
}

uint64_t TF_DeviceListIncarnation(const TF_DeviceList* list, int index, TF_Status* status) {
  return Property<uint64_t>(list, index, status, 1, 2, 0);
}

}  // extern "C"
}  // namespace weir::c_api
