// Gathers, and the check of indices.

#include "weir/ops/cuda/indices.h"

#include <algorithm>

#include "absl/strings/substitute.h"
#include "weir/core/errors.h"
#include "weir/ops/cuda/families.h"
#include "weir/ops/geometry/axes.h"
#include "weir/ops/geometry/indexing.h"

namespace weir::cuda {
namespace {

constexpr std::string_view kIndicesFile = "indices.cuh";

// With packs of one element.
Result<PickParams> PicksOf(const Problem& problem) {
  const Shape& x = problem.input(0).shape;
  const Shape& indices = problem.input(1).shape;
  GatherAxes axes{0, 0};
  int depth = 1;
  Shape subscripts = indices;
  if (problem.op() == "GatherNd") {
    depth = static_cast<int>(indices.sizes().back());
    subscripts = WithoutAxis(indices, indices.rank() - 1);
  } else {
    const int64_t axis = ToIntegers(*problem.input(2).constant->held())[0];
    WEIR_ASSIGN_OR_RETURN(
        axes, GatherAxes::Of({axis, problem.params<GatherOptions>().batch_axes}, x, indices));
  }
  const Shape sizes = AxesOf(x, axes.axis, axes.axis + depth);
  PickParams params = {.count = CountOf(problem.output(0).shape),
                       .width = Divisor(CountOf(AxesFrom(x, axes.axis + depth))),
                       .picks = Divisor(CountOf(AxesFrom(subscripts, axes.batch))),
                       .blocks = Divisor(CountOf(AxesOf(x, axes.batch, axes.axis))),
                       .rows = CountOf(sizes)};
  WEIR_ASSIGN_OR_RETURN(params.subscripts, SubscriptsOf(problem.input(1).dtype, CountOf(subscripts),
                                                        sizes, {.kind = BadIndex::kIndex}));
  return params;
}

Result<std::unique_ptr<Kernel>> PrepareGather(const Problem& problem, Gpu& gpu) {
  WEIR_ASSIGN_OR_RETURN(PickParams params, PicksOf(problem));
  const DType from = problem.input(0).dtype;
  const DType to = problem.output(0).dtype;
  const auto full = static_cast<int>(16 / std::min(SizeOf(from), SizeOf(to)));
  const int pack = params.width.value() % full == 0 ? full : 1;
  params.count /= pack;
  params.width = Divisor(params.width.value() / pack);
  const std::string entry = from == to && pack > 1
                                ? "Gather<unsigned, unsigned, 4>"
                                : absl::Substitute("Gather<$0, $1>", MovedTypes({from, to}), pack);
  WEIR_ASSIGN_OR_RETURN(const Function* function, gpu.FunctionFor({kIndicesFile, entry}));
  KernelNeeds needs;
  if (problem.op() == "GatherV2") needs.unread_inputs.push_back(2);
  return MakeKernel(std::move(needs), [=](Stream& stream, const KernelArgs& args) {
    return LaunchChecked(stream, *function, params.subscripts, GridOf(params.count), params,
                         args.inputs[0], args.inputs[1], args.outputs[0]);
  });
}

Result<std::unique_ptr<Kernel>> PrepareCheckRows(const Problem& problem, Gpu& gpu) {
  const Operand& indices = problem.input(0);
  const int64_t rows = ToIntegers(*problem.input(1).constant->held())[0];
  const size_t bytes = indices.shape.num_elements() * SizeOf(indices.dtype);
  WEIR_ASSIGN_OR_RETURN(const IndexCheck check,
                        IndexCheck::Create(gpu, indices, rows, BadIndex::kIndex));
  return MakeKernel({.unread_inputs = {1}}, [=](Stream& stream, const KernelArgs& args) {
    WEIR_RETURN_IF_ERROR(check.Launch(stream, args.inputs[0]));
    return stream.Copy(args.outputs[0], args.inputs[0], bytes);
  });
}

bool SupportsGatherNd(const Problem& problem) {
  return GivesNoStrings(problem) && HasFewSubscripts(problem.input(1));
}

constexpr char kCheckName[] = "weir:check";
constexpr char kGatherName[] = "weir:gather";

constexpr GpuKernels kIndicesRows[] = {
    {.op = "GatherNd",
     .supports = SupportsGatherNd,
     .offer = OfferOne<PrepareGather, kGatherName>,
     .narrowing = {Narrowing::kPasses}},
    {.op = "GatherV2",
     .supports = GivesNoStrings,
     .offer = OfferOne<PrepareGather, kGatherName>,
     .narrowing = {Narrowing::kPasses}},
    {"_CheckRows", GivesNoStrings, OfferOne<PrepareCheckRows, kCheckName>},
};

}  // namespace

std::span<const GpuKernels> IndexKernels() { return kIndicesRows; }

Result<SubscriptParams> SubscriptsOf(DType dtype, int count, const Shape& sizes,
                                     const BadIndex& report) {
  if (sizes.rank() > SubscriptParams::kMaxDepth) {
    return Unimplemented("the GPU's kernels take subscripts into at most ",
                         SubscriptParams::kMaxDepth, " axes, not ", sizes.rank());
  }
  // Each block that checks takes a turn at one counter, so there are few.
  constexpr int kIndicesPerBlock = 8 * kBlockThreads;
  constexpr int kMostBlocks = 512;
  SubscriptParams params = {
      .count = count,
      .depth = sizes.rank(),
      .wide = dtype == kInt64,
      .check_blocks = std::min(CeilDiv(count * sizes.rank(), kIndicesPerBlock), kMostBlocks),
      .report = report};
  std::ranges::copy(sizes.sizes(), params.sizes);
  return params;
}

bool HasFewSubscripts(const Operand& indices) {
  const Shape& shape = indices.shape;
  return shape.rank() < 1 || shape[shape.rank() - 1] <= SubscriptParams::kMaxDepth;
}

Result<IndexCheck> IndexCheck::Create(Gpu& gpu, const Operand& indices, int64_t limit,
                                      BadIndex::Kind kind, const char* words) {
  IndexCheck check;
  WEIR_ASSIGN_OR_RETURN(check.subscripts_, SubscriptsOf(indices.dtype, CountOf(indices.shape),
                                                        {limit}, {.kind = kind, .words = words}));
  WEIR_ASSIGN_OR_RETURN(check.function_, gpu.FunctionFor({kIndicesFile, "CheckIndices"}));
  return check;
}

Status IndexCheck::Launch(Stream& stream, const void* indices) const {
  if (subscripts_.count == 0) return {};
  return LaunchChecked(stream, *function_, subscripts_, GridOf(0), subscripts_, indices);
}

}  // namespace weir::cuda
