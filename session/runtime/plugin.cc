#include <dlfcn.h>

#include <cstdlib>

#include "absl/strings/str_join.h"
#include "weir/core/errors.h"
#include "weir/session/runtime/backend.h"

namespace weir {

Result<std::shared_ptr<Device>> OpenCudaPlugin(const DeviceOptions& options) {
  // The loader replaces $ORIGIN with the folder of the program or library that holds this code.
  std::vector<const char*> paths = {"$ORIGIN/libweir_cuda.so", "$ORIGIN/../lib/libweir_cuda.so"};
  if (const char* path = std::getenv("WEIR_CUDA_PLUGIN")) paths = {path};

  std::vector<std::string> failures;
  for (const char* path : paths) {
    void* plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    void* symbol = plugin ? dlsym(plugin, "WeirOpenDevice") : nullptr;
    if (symbol == nullptr) {
      failures.emplace_back(dlerror());
      continue;
    }
    Result<std::shared_ptr<Device>> device = Internal(path, " did not open a device");
    reinterpret_cast<OpenDeviceFunction*>(symbol)(options, &device);
    return device;
  }
  return Error(StatusCode::kUnavailable, "the CUDA plug-in could not be loaded (",
               absl::StrJoin(failures, "; "), "); WEIR_CUDA_PLUGIN can name its file");
}

}  // namespace weir
