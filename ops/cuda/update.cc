// Updates of whole variables.

#include <algorithm>

#include "weir/core/errors.h"
#include "weir/ops/cuda/families.h"
#include "weir/ops/cuda/launch.h"

namespace weir::cuda {
namespace {

Result<std::unique_ptr<Kernel>> PrepareUpdate(const Problem& problem, Gpu& gpu) {
  WEIR_ASSIGN_OR_RETURN(
      const Function* update,
      gpu.FunctionFor({"update.cuh", absl::StrCat("Update<", problem.op(), ">")}));
  const UpdateParams fixed = {
      .count = CountOf(problem.output(0).shape),
      .nesterov = problem.op().starts_with("Apply") && problem.params<bool>()};
  const int inputs = problem.num_inputs, outputs = problem.num_outputs();
  return MakeKernel({}, [=](Stream& stream, const KernelArgs& args) {
    UpdateParams params = fixed;
    for (int i = 0; i < inputs; ++i) params.in[i] = args.input<float>(i);
    for (int i = 0; i < outputs; ++i) params.out[i] = args.output<float>(i);
    return stream.Launch(*update, GridOf(params.count), params, stream.bad_index());
  });
}

constexpr char kUpdateName[] = "weir:update";

constexpr GpuKernels Row(std::string_view op) {
  return {op, TakesFloat32, OfferOne<PrepareUpdate, kUpdateName>};
}

constexpr GpuKernels kUpdateRows[] = {Row("ApplyAdam"), Row("ApplyGradientDescent"),
                                      Row("ApplyMomentum"), Row("AssignAdd"), Row("AssignSub")};

}  // namespace

std::span<const GpuKernels> UpdateKernels() { return kUpdateRows; }

}  // namespace weir::cuda
