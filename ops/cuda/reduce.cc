#include "weir/ops/cuda/reduce.h"

#include <algorithm>
#include <vector>

#include "absl/strings/substitute.h"
#include "weir/core/errors.h"
#include "weir/ops/cuda/families.h"
#include "weir/ops/geometry/axes.h"

namespace weir::cuda {
namespace {

// A thread with fewer packs than this spends its time on the totals that others hand it.
constexpr int kLeastPerThread = 4;

constexpr int kTotalBytes = 16;  // The most that a reducer has.

// The loops over those axes of a dense array whose mark is `wanted`.
LoopParams LoopsOver(const Shape& shape, const std::vector<bool>& marks, bool wanted) {
  Shape sizes = shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (marks[axis] != wanted) sizes.set(axis, 1);
  }
  if (sizes.num_elements() == 0) return {};
  const std::vector<int64_t> strides = StridesOf(shape);
  return ParamsOf(LoopNest(sizes, strides, strides));
}

// Unless it is reduced in place, a gradient's sum over no axis would be a copy.
bool IsIdle(const Problem& problem) {
  const Operand &input = problem.input(0), &output = problem.output(0);
  return problem.op() == "Sum" && input.dtype == output.dtype &&
         input.shape.num_elements() == output.shape.num_elements() &&
         std::ranges::count(problem.expiring, 0) != 0;
}

constexpr GpuKernels ReductionRow(std::string_view op, Narrowing::Kind narrowing) {
  return {op, GivesNoStrings, OfferReduction, /*fuses=*/false, {narrowing}};
}

constexpr GpuKernels kReduceRows[] = {
    ReductionRow("All", Narrowing::kNone),    ReductionRow("Any", Narrowing::kNone),
    ReductionRow("Max", Narrowing::kPasses),  ReductionRow("Mean", Narrowing::kAccepts),
    ReductionRow("Min", Narrowing::kPasses),  ReductionRow("Prod", Narrowing::kAccepts),
    ReductionRow("Sum", Narrowing::kAccepts),
};

}  // namespace

std::span<const GpuKernels> ReduceKernels() { return kReduceRows; }

void AddReduction(Sequence& sequence, std::string_view reducer, const Chain& chain,
                  const std::vector<bool>& reduced, const Array& output, const Array& second) {
  ReduceParams params = {.kept = LoopsOver(chain.shape(), reduced, false),
                         .reduced = LoopsOver(chain.shape(), reduced, true)};
  const int length = params.reduced.count;
  const bool across = params.reduced.loops[0].strides.first != 1;
  const int run = (across ? params.kept : params.reduced).loops[0].size.value();
  const int width = chain.WidthFor(run, kFloat32);
  const int slots = params.kept.count / (across ? width : 1);
  const int packs = length / (across ? 1 : width);
  const int side_by_side = across ? PowerOfTwoFor(slots, 32) : 1;
  params.lanes = PowerOfTwoFor(packs / kLeastPerThread, kBlockThreads / side_by_side);
  const int groups = CeilDiv(slots, kBlockThreads / params.lanes);
  if (groups == 0) return;
  // Chunks fill the GPU, as long as each has enough to do.
  const int blocks = 4 * sequence.gpu().driver()->properties().multiprocessors;
  const int chunks =
      std::max(std::min(blocks / groups, packs / (2 * kLeastPerThread * params.lanes)), 1);
  params.chunk = CeilDiv(packs, chunks) * (across ? 1 : width);
  const int64_t partials = chunks > 1 ? int64_t{chunks} * params.kept.count : 0;
  sequence.Launch(
      chain.ProgramFor("reduce.cuh", absl::Substitute("Reduce<$0, Chain, $1, $2, $3>", reducer,
                                                      TypeOf(output.dtype), width, across)),
      {groups, chunks, kBlockThreads, kBlockThreads * kTotalBytes * (across ? width : 1)}, params,
      chain.Bind(sequence), output, second, sequence.Scratch(kUInt8, partials * kTotalBytes),
      Array{Array::kCounters});
}

bool IsReduction(const Operation& operation) {
  return std::ranges::count(kReduceRows, operation.op, &GpuKernels::op) != 0;
}

Candidates OfferReduction(const Problem& problem, const GpuContext& context) {
  if (IsIdle(problem)) {
    return {CandidateOf("weir:idle", problem, context.gpu,
                        [](Sequence& sequence) { sequence.TakeOver(0); })};
  }
  const std::optional<Chain> chain = Chain::BeforeLast(problem);
  if (!chain) return {};
  const Operation& last = problem.operations.back();
  const std::vector<bool> reduced =
      *MarkAxes(ToIntegers(*problem.input(last.inputs[1]).constant->held()), chain->shape().rank());
  return {CandidateOf("weir:reduce", problem, context.gpu,
                      [=, output = Array::Output(problem)](Sequence& sequence) {
                        AddReduction(sequence,
                                     absl::StrCat(last.op, "Reducer<", chain->type(), ">"), *chain,
                                     reduced, output);
                      })};
}

}  // namespace weir::cuda
