// The ops whose results are facts about shapes.

#include <vector>

#include "weir/ops/axes.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/known_kernel.h"

namespace weir::cpu {
namespace {

Shape ShapeIn(const Operand& vector) { return Shape(ToIntegers(*vector.constant->held())); }

// A Shape serves here as a list of integers.
template <Shape (*kIntegersFor)(const Problem&)>
void OfferIntegers(const Problem& problem, ThreadPool& /*pool*/, Candidates& candidates) {
  const Shape list = kIntegersFor(problem);
  const Operand& output = problem.output(0);
  candidates.push_back(KnownKernel::For(
      problem, output.dtype == kInt64
                   ? Tensor::Of(list.sizes(), output.shape)
                   : Tensor::Of(std::vector<int32_t>(list.begin(), list.end()), output.shape)));
}

Shape Sizes(const Problem& problem) { return problem.input(0).shape; }
Shape Count(const Problem& problem) { return {problem.input(0).shape.num_elements()}; }
Shape Rank(const Problem& problem) { return {problem.input(0).shape.rank()}; }
Shape Broadcasted(const Problem& problem) {
  return *Broadcast(ShapeIn(problem.input(0)), ShapeIn(problem.input(1)));
}

constexpr CpuKernels kRows[] = {
    {"BroadcastArgs", OfferIntegers<Broadcasted>},
    {"Rank", OfferIntegers<Rank>},
    {"Shape", OfferIntegers<Sizes>},
    {"Size", OfferIntegers<Count>},
};

}  // namespace
}  // namespace weir::cpu

namespace weir {

std::span<const CpuKernels> ShapeKernels() { return cpu::kRows; }

}  // namespace weir
