// What the kernels that call oneDNN share.

#ifndef WEIR_OPS_CPU_ONEDNN_ONEDNN_H_
#define WEIR_OPS_CPU_ONEDNN_ONEDNN_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "oneapi/dnnl/dnnl.hpp"
#include "weir/core/kernel.h"
#include "weir/core/os/thread_pool.h"
#include "weir/core/problem.h"
#include "weir/ops/geometry/epilogue.h"

namespace weir::cpu {

// A kernel that runs oneDNN primitives on Weir's threads. Build fills it in.
class OnednnKernel : public Kernel {
 public:
  // `work` counts multiply-adds, to tell whether more than one thread would pay.
  OnednnKernel(ThreadPool& pool, double work);

  // Calls `setup` to make the kernel's primitives. It may throw dnnl::error, as oneDNN does.
  Status Build(absl::FunctionRef<Status()> setup);

  static const dnnl::engine& engine();

  // Attributes that apply all of the epilogue but its bias to a result laid out as `result`.
  dnnl::primitive_attr Attributes(const Problem& problem, const Epilogue& epilogue,
                                  const dnnl::memory::desc& result);

  void BindInput(int argument, const dnnl::memory::desc& layout, int input);

  // Binds input 0, which is converted on each run if oneDNN wants it otherwise than it is `given`.
  void BindSource(const dnnl::memory::desc& given, const dnnl::memory::desc& wanted);

  // Binds an input that is laid out as `given` where oneDNN wants `wanted`. A constant is packed
  // now and shared, and anything else on each run.
  Status BindWeights(const Problem& problem, int input, const dnnl::memory::desc& given,
                     const dnnl::memory::desc& wanted);

  // The primitive that writes output 0, after the other arguments have been bound. It is refused if
  // it is oneDNN's reference code, which is slower than Weir's. Give the output's `layout` if the
  // primitive was free to choose another.
  Status Finish(const dnnl::primitive_desc& descriptor, int output_argument = DNNL_ARG_DST,
                const dnnl::memory::desc& layout = {});

  Result<std::unique_ptr<KernelState>> NewState() const override;
  Status Run(const KernelArgs& args) const override;

 protected:
  // Whether the last Run with these arguments raised the processor's invalid-operation flag, as a
  // minimum, a maximum or a comparison does for NaN.
  static bool MetInvalid(const KernelArgs& args);

 private:
  class State;

  struct Argument {
    enum class Source : uint8_t { kInput, kOutput, kScratch, kPacked };

    int name;  // DNNL_ARG_SRC and so on.
    dnnl::memory::desc layout;
    Source source;
    size_t position = 0;  // Which input, or where in the scratch.
  };

  struct Call {
    dnnl::primitive primitive;
    std::vector<Argument> arguments;
  };

  Argument InScratch(int name, const dnnl::memory::desc& layout);
  void AddCall(const dnnl::primitive_desc_base& descriptor, std::vector<Argument> arguments);
  void AddReorder(Argument from, Argument to);
  void BindConverted(int argument, int input, const dnnl::memory::desc& given,
                     const dnnl::memory::desc& wanted);
  void* AddressOf(const Argument& argument, const KernelArgs& args) const;

  ThreadPool& pool_;
  int threads_;
  std::vector<Argument> arguments_;
  std::vector<Call> calls_;
  std::shared_ptr<const Tensor> packed_;
};

bool Has(dnnl::cpu_isa instructions);

// Whether oneDNN can be given the problem: it is in float32, and no input is empty or enormous.
bool SuitsOnednn(const Problem& problem);

dnnl::memory::desc Float32Layout(const dnnl::memory::dims& sizes, dnnl::memory::format_tag format);

// A window's geometry in oneDNN's terms.
struct OnednnWindow {
  explicit OnednnWindow(const Problem& problem);

  dnnl::memory::desc input;
  dnnl::memory::desc output;
  dnnl::memory::desc filter;  // For a convolution.
  dnnl::memory::dims sizes, strides, dilations, pad_before, pad_after;
};

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_ONEDNN_ONEDNN_H_
