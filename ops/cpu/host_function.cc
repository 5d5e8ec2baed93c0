#include "weir/core/errors.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/own_kernel.h"

namespace weir::cpu {
namespace {

class HostFunctionKernel final : public Kernel {
 public:
  static constexpr std::string_view kName = "function";

  HostFunctionKernel(const Problem& problem, ThreadPool& /*pool*/) : problem_(problem) {}

  Result<std::unique_ptr<KernelState>> NewState() const override {
    auto state = std::make_unique<State>();
    state->tensors.resize(problem_.operands.size());
    return state;
  }

  Status Run(const KernelArgs& args) const override {
    const std::span<Tensor> tensors = static_cast<State*>(args.state)->tensors;
    const int inputs = problem_.num_inputs;
    for (int i = 0; i < std::ssize(tensors); ++i) {
      const auto& [dtype, shape, constant] = problem_.operands[i];
      tensors[i] = i < inputs ? Tensor::Borrow(dtype, args.inputs[i], shape)
                              : Tensor::Borrow(dtype, args.outputs[i - inputs], shape);
    }
    WEIR_RETURN_IF_ERROR(
        problem_.compute(problem_, tensors.first(inputs), tensors.subspan(inputs)));
    for (int i = 0; i < problem_.num_outputs(); ++i) {
      if (tensors[inputs + i].data() == args.outputs[i]) continue;
      return InvalidArgument("its kernel replaced output ", i, ", but must write into it");
    }
    return {};
  }

 private:
  struct State final : KernelState {
    std::vector<Tensor> tensors;  // The inputs and then the outputs.
  };

  Problem problem_;
};

void OfferHostFunctionKernel(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  if (problem.compute != nullptr) Offer<HostFunctionKernel>(problem, pool, candidates);
}

constexpr CpuKernels kHostFunctionRows[] = {AnyDType("", OfferHostFunctionKernel)};

}  // namespace

std::span<const CpuKernels> HostFunctionKernels() { return kHostFunctionRows; }

}  // namespace weir::cpu
