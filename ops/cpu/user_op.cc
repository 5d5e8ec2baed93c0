#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/user_op_table.h"

namespace weir::cpu {
namespace {

class UserKernel final : public Kernel {
 public:
  static constexpr std::string_view kName = "user";

  UserKernel(const Problem& problem, ThreadPool& /*pool*/) : problem_(problem) {}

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
    const auto& call = problem_.params<UserCall>();
    WEIR_RETURN_IF_ERROR(WithoutThrowing([&] {
      return call.op->kernel(tensors.first(inputs), tensors.subspan(inputs), call.attrs);
    }));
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

void OfferUserKernel(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  if (FindUserOp(problem.op()) != nullptr) Offer<UserKernel>(problem, pool, candidates);
}

constexpr CpuKernels kRows[] = {{"", OfferUserKernel}};

}  // namespace
}  // namespace weir::cpu

namespace weir {

std::span<const CpuKernels> UserKernels() { return cpu::kRows; }

}  // namespace weir
