// Updates of whole variables. One launch takes hundreds of them.

#include <algorithm>

#include "absl/strings/substitute.h"
#include "weir/ops/cuda/families.h"

namespace weir::cuda {
namespace {

// Since CUDA 12.1 a kernel's parameters may have 32 KiB.
constexpr int kMostVariables = 256;
static_assert(sizeof(UpdateParams<kMostVariables>) <= 32'000);

template <int kCapacity>
void AddUpdates(Sequence& sequence, const Problem& problem, std::span<const Operation> updates) {
  WithArrays<UpdateParams<kCapacity>> bound;
  int blocks = 0;
  for (const Operation& update : updates) {
    auto& variable = bound.params.variables[bound.params.size++];
    variable.count = CountOf(problem.input(update.inputs[0]).shape);
    variable.end_block = blocks += CeilDiv(variable.count, kBlockThreads * bound.params.kPerThread);
    variable.nesterov = update.op.starts_with("Apply") && update.params.as<bool>();
    for (int i = 0; const int input : update.inputs)
      bound.Point(variable.in[i++], Array::Input(problem, input));
    for (int i = 0; const int output : update.outputs) {
      bound.Point(variable.out[i++], Array::Output(problem, output - problem.num_inputs));
    }
  }
  sequence.Launch({"update.cuh", absl::Substitute("Update<$0, $1, $2>", problem.op(),
                                                  TypeOf(problem.input(0).dtype), kCapacity)},
                  {.blocks_x = blocks, .threads = kBlockThreads}, bound, Array{Array::kBadIndex});
}

void BuildUpdates(Sequence& sequence, const Problem& problem) {
  std::span<const Operation> left = problem.operations;
  if (left.size() == 1) return AddUpdates<1>(sequence, problem, left);
  while (!left.empty()) {
    const size_t count = std::min<size_t>(left.size(), kMostVariables);
    AddUpdates<kMostVariables>(sequence, problem, left.first(count));
    left = left.subspan(count);
  }
}

constexpr char kUpdateName[] = "weir:update";

Candidates OfferUpdates(const Problem& problem, const GpuContext& context) {
  if (problem.operations.size() > 1 && !problem.side_by_side) return {};
  return OfferSequence<BuildUpdates, kUpdateName>(problem, context);
}

bool TakesNoHalves(const Problem& problem) { return !kHalves.contains(problem.input(0).dtype); }

constexpr GpuKernels UpdateRow(std::string_view op) {
  return {op, TakesNoHalves, OfferUpdates, /*fuses=*/true};
}

constexpr GpuKernels kUpdateRows[] = {UpdateRow("ApplyAdam"), UpdateRow("ApplyGradientDescent"),
                                      UpdateRow("ApplyMomentum"), UpdateRow("AssignAdd"),
                                      UpdateRow("AssignSub")};

}  // namespace

std::span<const GpuKernels> UpdateKernels() { return kUpdateRows; }

}  // namespace weir::cuda
