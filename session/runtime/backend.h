#ifndef WEIR_SESSION_RUNTIME_BACKEND_H_
#define WEIR_SESSION_RUNTIME_BACKEND_H_

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "weir/core/device.h"
#include "weir/core/os/thread_pool.h"
#include "weir/graph/rewrite.h"
#include "weir/session/session.h"

namespace weir {

// The rules and the devices that a session works with. The library has one set, and tests make
// others.
struct Backend {
  std::span<const Rewrite> rewrites;  // The first that applies to a node wins.
  std::span<const Fusion> fusions;
  std::function<std::shared_ptr<Device>(std::shared_ptr<ThreadPool>)> make_cpu;
  // Called at most once, when a plan first wants the GPU.
  std::function<Result<std::shared_ptr<Device>>(const DeviceOptions&)> open_gpu;
  std::span<const Fusion> gpu_fusions = fusions;
  // Rules that pay only with the right kernels. They come after the others, and an edit is dropped
  // if it makes a node that its device can neither run nor decompose.
  std::span<const Rewrite> specialisations;
  Output (*cast)(const Output& x, DType dtype) = nullptr;
  // These three are for profiles, and for deciding which branches run side by side.
  double (*count_flops)(const Problem& problem) = [](const Problem&) { return 0.0; };
  // How many parts of the work must follow one another, so that threads can share only one at a
  // time.
  double (*count_rounds)(const Problem& problem) = [](const Problem&) { return 1.0; };
  // The bytes of the operands that a kernel neither reads nor writes, as in most of a gather's
  // table.
  double (*count_skipped_bytes)(const Problem& problem, const KernelNeeds& needs) =
      [](const Problem&, const KernelNeeds&) { return 0.0; };
  // The nodes that get kKeepsTiesHint before any rule applies.
  std::vector<const Node*> (*find_ties)(std::span<const Node* const> order) = nullptr;
};

// The pool for a value of SessionOptions::threads. One that is out of range gives a single thread.
std::shared_ptr<ThreadPool> PoolFor(int threads);

Session MakeSession(const Graph& graph, const SessionOptions& options, Backend backend);

// Loads the CUDA plug-in and opens its device, or says what is missing. The plug-in is the file
// that WEIR_CUDA_PLUGIN names, or else libweir_cuda.so in the library's folder or in ../lib from
// there.
Result<std::shared_ptr<Device>> OpenCudaPlugin(const DeviceOptions& options);

}  // namespace weir

#endif  // WEIR_SESSION_RUNTIME_BACKEND_H_
