// One model on Weir or on ONNX Runtime, behind one interface, so that the same loops time both.

#ifndef WEIR_BENCH_ENGINE_H_
#define WEIR_BENCH_ENGINE_H_

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "weir/core/status.h"
#include "weir/core/tensor.h"

namespace weir::bench {

struct EngineOptions {
  std::string model;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  int threads = 1;
};

// Both ways of running write into the caller's outputs.
class Engine {
 public:
  virtual ~Engine() = default;

  virtual Status Run(std::span<const Tensor> inputs, std::span<Tensor> outputs) = 0;

  // Calls on these very tensors, with as much as can be done beforehand. They are the first input
  // and the first output. Each of the other outputs is the next value of the same input.
  using Call = std::function<Status()>;
  struct Stream {
    Call restart;  // From the initial state.
    Call step;
  };
  virtual Result<Stream> Carry(const Tensor& x, const Tensor& y,
                               const std::vector<Tensor>& initial) = 0;
};

Result<std::unique_ptr<Engine>> OpenWeir(const EngineOptions& options);

// Through the C API of `library`, so that no time is Python's. It takes float32 and int64. With
// `io_binding`, Bind uses that feature. What it makes lives until the process ends.
Result<std::unique_ptr<Engine>> OpenOnnxRuntime(const EngineOptions& options,
                                                const std::string& library, bool io_binding);

}  // namespace weir::bench

#endif  // WEIR_BENCH_ENGINE_H_
