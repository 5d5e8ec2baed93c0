#include <cmath>

#include "weir/core/errors.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/own_kernel.h"

namespace weir::cpu {
namespace {

std::unique_ptr<Kernel> MakeAssert(const Problem& problem, ThreadPool& /*pool*/) {
  return KernelOf([inputs = problem.operands](const KernelArgs& args) {
    if (*args.input<bool>(0)) return Status();
    std::string message = "the assertion failed:";
    for (size_t i = 1; i < inputs.size(); ++i) {
      absl::StrAppend(&message, " ",
                      Tensor::Borrow(inputs[i].dtype, args.inputs[i], inputs[i].shape).ToString());
    }
    return InvalidArgument(message);
  });
}

template <typename T>
Status CopyIfFinite(const KernelArgs& args, int64_t count, const std::string& message) {
  for (int64_t i = 0; i < count; ++i) {
    const T x = args.output<T>(0)[i] = args.input<T>(0)[i];
    if (!std::isfinite(x)) return InvalidArgument(message, ": element ", i, " is ", x);
  }
  return {};
}

std::unique_ptr<Kernel> MakeCheckNumerics(const Problem& problem, ThreadPool& /*pool*/) {
  return KernelOf(
      [copy = problem.input(0).dtype == kFloat32 ? CopyIfFinite<float> : CopyIfFinite<double>,
       count = problem.input(0).shape.num_elements(), message = problem.params<std::string>()](
          const KernelArgs& args) { return copy(args, count, message); });
}

constexpr CpuKernels kCheckRows[] = {
    AnyDType("Assert", OfferMade<MakeAssert>),
    {"CheckNumerics", OfferMade<MakeCheckNumerics>},
};

}  // namespace

std::span<const CpuKernels> CheckKernels() { return kCheckRows; }

}  // namespace weir::cpu
