// Ops in which an element's position decides its value.

#include "weir/ops/positional.h"

#include <string>

#include "weir/core/dtype_table.h"
#include "weir/core/errors.h"
#include "weir/ops/cuda/families.h"
#include "weir/ops/cuda/indices.h"
#include "weir/ops/cuda/kernels/positional_params.h"
#include "weir/ops/geometry/axes.h"
#include "weir/ops/geometry/copy_plan.h"

namespace weir::cuda {
namespace {

constexpr DTypeSet kRangeDTypes = kIndices | (kFloats - kHalves);

Result<const Function*> PositionalFunction(Gpu& gpu, std::string_view name,
                                           std::string_view types) {
  return gpu.FunctionFor({"positional.cuh", absl::StrCat(name, "<", types, ">")});
}

// For a kernel that moves the elements of one input to the output.
std::string TypesMovedFrom(const Problem& problem, int input) {
  return MovedTypes({problem.input(input).dtype, problem.output(0).dtype});
}

AxisOfArray AxisIn(const Shape& shape, int64_t axis) {
  const auto position = static_cast<int>(axis);
  return {Divisor(static_cast<int>(shape[position])),
          Divisor(CountOf(AxesFrom(shape, position + 1)))};
}

Result<std::unique_ptr<Kernel>> PrepareRange(const Problem& problem, Gpu& gpu) {
  const DType dtype = problem.output(0).dtype;
  const int count = CountOf(problem.output(0).shape);
  WEIR_ASSIGN_OR_RETURN(
      const Function* function,
      PositionalFunction(gpu, "Range", kFloats.contains(dtype) ? TypeOf(dtype) : StorageOf(dtype)));
  return VisitDType<kRangeDTypes>(dtype, [&]<typename T>(std::type_identity<T>) {
    const auto scalar = [&](int input) {
      return *static_cast<const T*>(problem.input(input).constant->held()->data());
    };
    return MakeKernel({.unread_inputs = {0, 1, 2}}, [=, start = scalar(0), step = scalar(2)](
                                                        Stream& stream, const KernelArgs& args) {
      return stream.Launch(*function, GridOf(count), count, start, step, args.outputs[0]);
    });
  });
}

Result<std::unique_ptr<Kernel>> PrepareOneHot(const Problem& problem, Gpu& gpu) {
  const Operand& y = problem.output(0);
  const OneHotParams params = {
      .count = CountOf(y.shape),
      .axis = AxisIn(y.shape, *ResolveAxis(problem.params<int64_t>(), y.shape.rank())),
      .wide = problem.input(0).dtype == kInt64};
  const std::string types = MovedTypes({problem.input(2).dtype, problem.input(3).dtype, y.dtype});
  WEIR_ASSIGN_OR_RETURN(const Function* function, PositionalFunction(gpu, "OneHot", types));
  return MakeKernel({.unread_inputs = {1}}, [=](Stream& stream, const KernelArgs& args) {
    return stream.Launch(*function, GridOf(params.count), params, args.inputs[0], args.inputs[2],
                         args.inputs[3], args.outputs[0]);
  });
}

Result<std::unique_ptr<Kernel>> PrepareBandPart(const Problem& problem, Gpu& gpu) {
  const Shape& shape = problem.input(0).shape;
  const BandParams params = {
      .count = CountOf(shape),
      .rows = AxisIn(shape, shape.rank() - 2),
      .columns = AxisIn(shape, shape.rank() - 1),
      .wide = problem.input(1).dtype == kInt64,
      .report = {
          .kind = BadIndex::kWorded,
          .words = "a band part on the GPU: the matrix has no band from $1 below to $2 above"}};
  WEIR_ASSIGN_OR_RETURN(const Function* function,
                        PositionalFunction(gpu, "BandPart", TypesMovedFrom(problem, 0)));
  return MakeKernel({}, [=](Stream& stream, const KernelArgs& args) {
    stream.ExpectBadIndices();
    return stream.Launch(*function, GridOf(params.count), params, args.inputs[0], args.inputs[1],
                         args.inputs[2], args.outputs[0], stream.bad_index());
  });
}

Result<std::unique_ptr<Kernel>> PrepareReverseSequence(const Problem& problem, Gpu& gpu) {
  const Shape& shape = problem.input(0).shape;
  const auto& options = problem.params<ReverseSequenceOptions>();
  SequenceParams params = {.count = CountOf(shape),
                           .steps = AxisIn(shape, options.sequence_axis),
                           .batches = AxisIn(shape, options.batch_axis)};
  WEIR_ASSIGN_OR_RETURN(
      params.lengths,
      SubscriptsOf(problem.input(1).dtype, params.batches.size.value(),
                   {params.steps.size.value() + 1},
                   {.kind = BadIndex::kWorded,
                    .words = "a reversal on the GPU: lengths[$0] is $1, not in [0, $2)"}));
  WEIR_ASSIGN_OR_RETURN(const Function* function,
                        PositionalFunction(gpu, "ReverseSequence", TypesMovedFrom(problem, 0)));
  return MakeKernel({}, [=](Stream& stream, const KernelArgs& args) {
    return LaunchChecked(stream, *function, params.lengths, GridOf(params.count), params,
                         args.inputs[0], args.inputs[1], args.outputs[0]);
  });
}

Result<std::unique_ptr<Kernel>> PrepareUnslice(const Problem& problem, Gpu& gpu) {
  constexpr int kSlice = 4;
  const Operand& whole = problem.output(0);
  const CopyPlan plan = CopyPlan::OfStridedSliceGrad(problem);
  const bool is_empty = plan.copies.empty();
  const LoopParams loops = is_empty ? LoopParams() : ParamsOf(plan.copies[0].loops);
  const int start = is_empty ? 0 : static_cast<int>(plan.copies[0].start[1]);
  const size_t bytes = whole.shape.num_elements() * SizeOf(whole.dtype);
  WEIR_ASSIGN_OR_RETURN(const Function* function,
                        PositionalFunction(gpu, "Unslice", TypesMovedFrom(problem, kSlice)));
  const auto run = [=](Stream& stream, const KernelArgs& args) -> Status {
    WEIR_RETURN_IF_ERROR(stream.Fill(args.outputs[0], 0, bytes));
    if (is_empty) return {};
    return stream.Launch(*function, GridOf(loops.count), loops, start, args.inputs[kSlice],
                         args.outputs[0]);
  };
  return MakeKernel({.unread_inputs = plan.UnreadInputs(problem)}, run);
}

constexpr char kPositionalName[] = "weir:positional";

template <auto kPrepare>
constexpr GpuKernels PositionalRow(std::string_view op) {
  return {.op = op,
          .supports = GivesNoStrings,
          .offer = OfferOne<kPrepare, kPositionalName>,
          .narrowing = {Narrowing::kPasses}};
}

bool SupportsRange(const Problem& problem) {
  return kRangeDTypes.contains(problem.output(0).dtype);
}

constexpr GpuKernels kPositionalRows[] = {
    PositionalRow<PrepareBandPart>("MatrixBandPart"),
    PositionalRow<PrepareOneHot>("OneHot"),
    {"Range", SupportsRange, OfferOne<PrepareRange, kPositionalName>},
    PositionalRow<PrepareReverseSequence>("ReverseSequence"),
    PositionalRow<PrepareUnslice>("StridedSliceGrad"),
};

}  // namespace

std::span<const GpuKernels> PositionalKernels() { return kPositionalRows; }

}  // namespace weir::cuda
