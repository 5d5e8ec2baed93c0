// Reductions over any axes, and softmax.

#include <algorithm>
#include <bit>
#include <vector>

#include "weir/core/errors.h"
#include "weir/ops/axes.h"
#include "weir/ops/cuda/families.h"
#include "weir/ops/cuda/launch.h"

namespace weir::cuda {
namespace {

// A thread with fewer values than this spends its time on the ones that others hand it.
constexpr int kLeastPerThread = 4;

int PowerOfTwoFor(int count, int most) {
  return static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::clamp(count, 1, most))));
}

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

struct Pass {
  // With `blocks` above 1, long axes are cut into chunks until there are about that many blocks.
  Pass(const Shape& shape, const std::vector<bool>& reduced, int blocks)
      : params{.kept = LoopsOver(shape, reduced, false),
               .reduced = LoopsOver(shape, reduced, true)} {
    const int results = params.kept.count;
    const int length = params.reduced.count;
    params.lanes_adjacent = params.reduced.loops[0].strides.first == 1;
    const int side_by_side = params.lanes_adjacent ? 1 : PowerOfTwoFor(results, 32);
    params.lanes = PowerOfTwoFor(length / kLeastPerThread, kBlockThreads / side_by_side);
    params.divisor = length;
    const int groups = CeilDiv(results, kBlockThreads / params.lanes);
    // A second pass must have enough to gain.
    const int chunks = std::min(blocks / groups, length / (8 * kLeastPerThread * params.lanes));
    grid = {groups, std::max(chunks, 1), kBlockThreads, kBlockThreads * sizeof(float)};
    params.chunk = CeilDiv(length, grid.blocks_y);
  }

  ReduceParams params;
  Grid grid;
};

Result<std::unique_ptr<Kernel>> PrepareReduction(const Problem& problem, Gpu& gpu) {
  WEIR_ASSIGN_OR_RETURN(
      const Function* reduce,
      gpu.FunctionFor({"reduce.cuh", absl::StrCat("Reduce<", problem.op(), "Reducer>")}));
  const Shape& shape = problem.input(0).shape;
  WEIR_ASSIGN_OR_RETURN(const std::vector<bool> reduced,
                        MarkAxes(ToIntegers(*problem.input(1).constant->held()), shape.rank()));
  Pass first(shape, reduced, 4 * gpu.driver()->properties().multiprocessors);
  const int chunks = first.grid.blocks_y;
  if (chunks == 1) {
    return MakeKernel({.unread_inputs = {1}}, [=](Stream& stream, const KernelArgs& args) {
      return stream.Launch(*reduce, first.grid, first.params, args.inputs[0], args.outputs[0]);
    });
  }

  const int results = first.params.kept.count;
  Pass second({chunks, results}, {true, false}, 1);
  second.params.divisor = std::exchange(first.params.divisor, 1);
  return MakeKernel(
      {.scratch_bytes = sizeof(float) * chunks * results, .unread_inputs = {1}},
      [=](Stream& stream, const KernelArgs& args) {
        WEIR_RETURN_IF_ERROR(
            stream.Launch(*reduce, first.grid, first.params, args.inputs[0], args.scratch));
        return stream.Launch(*reduce, second.grid, second.params, args.scratch, args.outputs[0]);
      });
}

Result<std::unique_ptr<Kernel>> PrepareSoftmax(const Problem& problem, Gpu& gpu) {
  WEIR_ASSIGN_OR_RETURN(const Function* softmax, gpu.FunctionFor({"reduce.cuh", "Softmax"}));
  const Shape& shape = problem.input(0).shape;
  const auto length = static_cast<int>(shape[shape.rank() - 1]);
  const int warps = PowerOfTwoFor(length / (32 * kLeastPerThread), 32);
  const Grid grid = {.blocks_x = static_cast<int>(shape.num_elements() / length),
                     .threads = 32 * warps,
                     .shared_bytes = 2 * warps * int{sizeof(float)}};
  return MakeKernel({}, [=](Stream& stream, const KernelArgs& args) {
    return stream.Launch(*softmax, grid, length, args.inputs[0], args.outputs[0]);
  });
}

constexpr char kReduceName[] = "weir:reduce";
constexpr char kSoftmaxName[] = "weir:softmax";

constexpr GpuKernels kRows[] = {
    {"Max", TakesFloat32, OfferOne<PrepareReduction, kReduceName>},
    {"Mean", TakesFloat32, OfferOne<PrepareReduction, kReduceName>},
    {"Min", TakesFloat32, OfferOne<PrepareReduction, kReduceName>},
    {"Softmax", TakesFloat32, OfferOne<PrepareSoftmax, kSoftmaxName>},
    {"Sum", TakesFloat32, OfferOne<PrepareReduction, kReduceName>},
};

}  // namespace

std::span<const GpuKernels> ReduceKernels() { return kRows; }

}  // namespace weir::cuda
