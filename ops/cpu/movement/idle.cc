// Gradients sum and repeat along axes that only Bind knows, and often there turn out to be none.
// Such a step takes over its input, if nothing else needs that, and then has nothing to do.

#include <algorithm>

#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/own_kernel.h"

namespace weir::cpu {
namespace {

class IdleKernel final : public Kernel {
 public:
  static constexpr std::string_view kName = "weir:idle";

  IdleKernel(const Problem& /*problem*/, ThreadPool& /*pool*/) {
    needs_.unread_inputs = {1};
    needs_.overwritten_input = 0;
  }

  Status Run(const KernelArgs& /*args*/) const override { return {}; }
};

void OfferIdle(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  const bool unchanged =
      problem.input(0).shape.num_elements() == problem.output(0).shape.num_elements();
  if (!unchanged || std::ranges::count(problem.expiring, 0) == 0) return;
  Offer<IdleKernel>(problem, pool, candidates);
  candidates.back().cost = Cost::kNothing;
}

constexpr CpuKernels kIdleRows[] = {
    AnyDType("BroadcastTo", OfferIdle), {"Sum", OfferIdle}, AnyDType("Tile", OfferIdle)};

}  // namespace

std::span<const CpuKernels> IdleKernels() { return kIdleRows; }

}  // namespace weir::cpu
