// Elementwise ops. A group of them is one generated kernel, and may end with a reduction or a norm.

#include <algorithm>
#include <vector>

#include "weir/ops/cuda/chain.h"
#include "weir/ops/cuda/families.h"
#include "weir/ops/cuda/formulas.h"
#include "weir/ops/cuda/reduce.h"
#include "weir/ops/cuda/rows.h"

namespace weir::cuda {
namespace {

// More terms than one kernel reads take several, which each add to the output.
void BuildLongSum(Sequence& sequence, const Problem& problem) {
  const Array sum = Array::Output(problem);
  const Shape shape{sum.count};
  for (int next = 0; next < problem.num_inputs;) {
    Chain chain(shape);
    std::string total = chain.Read(next == 0 ? Array::Input(problem, next++) : sum, shape);
    for (int i = 1; i < ChainParams::kMaxInputs && next < problem.num_inputs; ++i) {
      const std::string term = chain.Read(Array::Input(problem, next++), shape);
      total = chain.Let(WideTypeOf(sum.dtype), absl::StrCat("Plus(", total, ", ", term, ")"));
    }
    AddMap(sequence, chain, sum);
  }
}

constexpr char kElementwiseName[] = "weir:elementwise";

Candidates OfferChain(const Problem& problem, const GpuContext& context) {
  if (problem.op() == "AddN" && problem.operations.size() == 1) {
    return OfferSequence<BuildLongSum, kElementwiseName>(problem, context);
  }
  const Operation& last = problem.operations.back();
  if (IsReduction(last)) return OfferReduction(problem, context);
  if (RewritesRows(last)) return OfferRows(problem, context);
  std::optional<Chain> chain = Chain::Of(problem, static_cast<int>(problem.operations.size()));
  if (!chain) return {};
  return {CandidateOf(kElementwiseName, problem, context.gpu,
                      [chain = *std::move(chain), output = Array::Output(problem)](
                          Sequence& sequence) { AddMap(sequence, chain, output); })};
}

bool HasFormula(const Problem& problem) { return FormulaOf(problem.operations[0]) != nullptr; }

}  // namespace

std::span<const GpuKernels> ElementwiseKernels() {
  static const auto* const rows = [] {
    auto* const all = new std::vector<GpuKernels>;
    for (const Formula& formula : Formulas()) {
      all->push_back({formula.op, HasFormula, OfferChain, /*fuses=*/true, {formula.narrowing}});
    }
    return all;
  }();
  return *rows;
}

}  // namespace weir::cuda
