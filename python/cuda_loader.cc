// The wheel's libweir_cuda.so. A wheel may link only what every Linux has, so the real plug-in in
// it names none of NVIDIA's libraries. This loads them first, from where its run path says: their
// wheels, or else the system.

#include <dlfcn.h>

#include "weir/core/device.h"
#include "weir/core/errors.h"

extern "C" [[gnu::visibility("default")]] void WeirOpenDevice(
    const weir::DeviceOptions& options, weir::Result<std::shared_ptr<weir::Device>>* device) {
  const auto fail = [&] {
    *device = weir::Error(weir::StatusCode::kUnavailable, dlerror(),
                          "; `pip install 'weir-engine[cuda]'` brings NVIDIA's libraries");
  };
  for (const char* name : {"libnvrtc.so.13", "libcublasLt.so.13", "libcudnn.so.9"}) {
    if (dlopen(name, RTLD_NOW | RTLD_GLOBAL) == nullptr) return fail();
  }
  void* plugin = dlopen("libweir_cuda_unlinked.so", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  void* open = plugin != nullptr ? dlsym(plugin, "WeirOpenDevice") : nullptr;
  if (open == nullptr) return fail();
  reinterpret_cast<weir::OpenDeviceFunction*>(open)(options, device);
}
