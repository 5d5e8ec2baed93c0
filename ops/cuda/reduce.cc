// Reductions over any axes, softmax and cross-entropy.

#include "weir/ops/cuda/reduce.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "weir/core/errors.h"
#include "weir/ops/cuda/families.h"
#include "weir/ops/cuda/indices.h"
#include "weir/ops/geometry/axes.h"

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

Result<std::unique_ptr<Kernel>> PrepareReduction(const Problem& problem, Gpu& gpu) {
  const Shape& shape = problem.input(0).shape;
  WEIR_ASSIGN_OR_RETURN(const std::vector<bool> reduced,
                        MarkAxes(ToIntegers(*problem.input(1).constant->held()), shape.rank()));
  WEIR_ASSIGN_OR_RETURN(const Reduction reduction,
                        Reduction::Create(gpu, problem.op(), shape, reduced));
  return MakeKernel({reduction.scratch_bytes(), {1}}, [=](Stream& stream, const KernelArgs& args) {
    return reduction.Launch(stream, args.inputs[0], args.outputs[0], args.scratch);
  });
}

// A block for each row along the last axis.
Grid RowGrid(const Shape& shape) {
  const auto length = static_cast<int>(shape.sizes().back());
  const int warps = PowerOfTwoFor(length / (32 * kLeastPerThread), 32);
  return {.blocks_x = CountOf(shape) / length,
          .threads = 32 * warps,
          .shared_bytes = 2 * warps * int{sizeof(float)}};
}

Result<std::unique_ptr<Kernel>> PrepareSoftmax(const Problem& problem, Gpu& gpu) {
  const char* entry = problem.op() == "Softmax" ? "Softmax<false>" : "Softmax<true>";
  WEIR_ASSIGN_OR_RETURN(const Function* softmax, gpu.FunctionFor({"reduce.cuh", entry}));
  const Shape& shape = problem.input(0).shape;
  const auto length = static_cast<int>(shape.sizes().back());
  return MakeKernel({}, [=, grid = RowGrid(shape)](Stream& stream, const KernelArgs& args) {
    return stream.Launch(*softmax, grid, length, args.inputs[0], args.outputs[0]);
  });
}

Result<std::unique_ptr<Kernel>> PrepareCrossEntropy(const Problem& problem, Gpu& gpu) {
  const Shape& shape = problem.input(0).shape;
  const Operand& labels = problem.input(1);
  const auto classes = static_cast<int>(shape[1]);
  WEIR_ASSIGN_OR_RETURN(const IndexCheck check,
                        IndexCheck::Create(gpu, labels, classes, BadIndex::kLabel));
  WEIR_ASSIGN_OR_RETURN(
      const Function* function,
      gpu.FunctionFor({"reduce.cuh", absl::StrCat("CrossEntropy<", IndexTypeOf(labels), ">")}));
  return MakeKernel({}, [=, grid = RowGrid(shape)](Stream& stream, const KernelArgs& args) {
    WEIR_RETURN_IF_ERROR(check.Launch(stream, args.inputs[1]));
    return stream.Launch(*function, grid, classes, args.inputs[0], args.inputs[1], args.outputs[0],
                         args.outputs[1]);
  });
}

constexpr char kReduceName[] = "weir:reduce";
constexpr char kSoftmaxName[] = "weir:softmax";

constexpr GpuKernels kReduceRows[] = {
    {"LogSoftmax", TakesFloat32, OfferOne<PrepareSoftmax, kSoftmaxName>},
    {"Max", TakesFloat32, OfferOne<PrepareReduction, kReduceName>},
    {"Mean", TakesFloat32, OfferOne<PrepareReduction, kReduceName>},
    {"Min", TakesFloat32, OfferOne<PrepareReduction, kReduceName>},
    {"Softmax", TakesFloat32, OfferOne<PrepareSoftmax, kSoftmaxName>},
    {"SparseSoftmaxCrossEntropyWithLogits", TakesFloat32,
     OfferOne<PrepareCrossEntropy, kSoftmaxName>},
    {"Sum", TakesFloat32, OfferOne<PrepareReduction, kReduceName>},
};

}  // namespace

std::span<const GpuKernels> ReduceKernels() { return kReduceRows; }

Reduction::Pass::Pass(const Shape& shape, const std::vector<bool>& reduced, int blocks)
    : params{.kept = LoopsOver(shape, reduced, false), .reduced = LoopsOver(shape, reduced, true)} {
  const int results = params.kept.count;
  const int length = params.reduced.count;
  params.lanes_adjacent = params.reduced.loops[0].strides.first == 1;
  const int side_by_side = params.lanes_adjacent ? 1 : PowerOfTwoFor(results, 32);
  params.lanes = PowerOfTwoFor(length / kLeastPerThread, kBlockThreads / side_by_side);
  params.divisor = length;
  const int groups = CeilDiv(results, kBlockThreads / params.lanes);
  // A second pass must have enough to gain.
  const int chunks = std::min(blocks / groups, length / (8 * kLeastPerThread * params.lanes));
  grid = {groups, std::max(chunks, 1), kBlockThreads, kBlockThreads * sizeof(double)};
  params.chunk = CeilDiv(length, grid.blocks_y);
}

Result<Reduction> Reduction::Create(Gpu& gpu, std::string_view op, const Shape& shape,
                                    const std::vector<bool>& reduced) {
  const auto function = [&](std::string_view from, std::string_view to) {
    return gpu.FunctionFor(
        {"reduce.cuh", absl::StrCat("Reduce<", op, "Reducer, ", from, ", ", to, ">")});
  };
  Reduction reduction(Pass(shape, reduced, 4 * gpu.driver()->properties().multiprocessors));
  Pass& first = reduction.first_;
  const bool two_passes = first.grid.blocks_y > 1;
  const std::string_view partial = two_passes && op == "Mean" ? "double" : "float";
  WEIR_ASSIGN_OR_RETURN(first.function, function("float", partial));
  if (two_passes) {
    Pass& second = reduction.second_.emplace(
        Pass({first.grid.blocks_y, first.params.kept.count}, {true, false}, 1));
    second.params.divisor = std::exchange(first.params.divisor, 1);
    WEIR_ASSIGN_OR_RETURN(second.function, function(partial, "float"));
  }
  return reduction;
}

size_t Reduction::scratch_bytes() const {
  return second_ ? sizeof(double) * first_.grid.blocks_y * first_.params.kept.count : 0;
}

Status Reduction::Launch(Stream& stream, const void* input, void* output, void* scratch) const {
  WEIR_RETURN_IF_ERROR(stream.Launch(*first_.function, first_.grid, first_.params, input,
                                     second_ ? scratch : output));
  return second_
             ? stream.Launch(*second_->function, second_->grid, second_->params, scratch, output)
             : Status();
}

}  // namespace weir::cuda
