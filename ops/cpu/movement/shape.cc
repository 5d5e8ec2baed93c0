// The ops whose results are facts about shapes.

#include <vector>

#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/known_kernel.h"
#include "weir/ops/geometry/axes.h"
#include "weir/ops/geometry/broadcast.h"

namespace weir::cpu {
namespace {

Shape ShapeIn(const Operand& vector) { return Shape(ToIntegers(*vector.constant->held())); }

Tensor TensorFor(const Operand& output, std::span<const int64_t> list) {
  if (output.dtype == kInt64) return Tensor::Of(list, output.shape);
  return Tensor::Of(std::vector<int32_t>(list.begin(), list.end()), output.shape);
}

// A Shape serves here as a list of integers.
template <Shape (*kIntegersFor)(const Problem&)>
void OfferIntegers(const Problem& problem, ThreadPool& /*pool*/, Candidates& candidates) {
  const Shape list = kIntegersFor(problem);
  candidates.push_back(KnownKernel::For(problem, {TensorFor(problem.output(0), list.sizes())}));
}

void OfferStretchedAxes(const Problem& problem, ThreadPool& /*pool*/, Candidates& candidates) {
  const Shape a = ShapeIn(problem.input(0)), b = ShapeIn(problem.input(1));
  candidates.push_back(
      KnownKernel::For(problem, {TensorFor(problem.output(0), StretchedAxes(a, b)),
                                 TensorFor(problem.output(1), StretchedAxes(b, a))}));
}

Shape Sizes(const Problem& problem) { return problem.input(0).shape; }
Shape Count(const Problem& problem) { return {problem.input(0).shape.num_elements()}; }
Shape Rank(const Problem& problem) { return {problem.input(0).shape.rank()}; }
Shape Broadcasted(const Problem& problem) {
  return *Broadcast(ShapeIn(problem.input(0)), ShapeIn(problem.input(1)));
}

constexpr CpuKernels kShapeRows[] = {
    AnyDType("BroadcastArgs", OfferIntegers<Broadcasted>),
    AnyDType("BroadcastGradientArgs", OfferStretchedAxes),
    AnyDType("Rank", OfferIntegers<Rank>),
    AnyDType("Shape", OfferIntegers<Sizes>),
    AnyDType("Size", OfferIntegers<Count>),
};

}  // namespace

std::span<const CpuKernels> ShapeKernels() { return kShapeRows; }

}  // namespace weir::cpu
