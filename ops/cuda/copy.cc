// The ops that only move elements, as one launch for each strided copy.

#include <algorithm>
#include <vector>

#include "absl/strings/substitute.h"
#include "weir/core/errors.h"
#include "weir/ops/copy_plan.h"
#include "weir/ops/cuda/families.h"
#include "weir/ops/cuda/launch.h"

namespace weir::cuda {
namespace {

struct Launch {
  PackedFunction function;
  LoopParams loops;
  int input;
  Offsets start_bytes;
};

bool MovesWholePacks(const LoopNest& nest) {
  const std::span<const Loop> outer = nest.loops().first(nest.loops().size() - 1);
  return nest.inner().strides == Offsets{1, 1} && nest.inner().size % 4 == 0 &&
         std::ranges::all_of(outer, [](const Loop& loop) {
           return loop.strides[0] % 4 == 0 && loop.strides[1] % 4 == 0;
         });
}

template <CopyPlan (*kPlan)(const Problem&)>
Result<std::unique_ptr<Kernel>> PrepareCopies(const Problem& problem, Gpu& gpu) {
  const DType dtype = problem.output(0).dtype;
  const auto size = static_cast<int64_t>(SizeOf(dtype));
  const auto program = [&](int width) -> Program {
    return {"elementwise.cuh", absl::Substitute("Copy<$0, $1>", StorageOf(dtype), width)};
  };
  const CopyPlan plan = kPlan(problem);
  std::vector<Launch> launches;
  for (const auto& [input, start, nest] : plan.copies) {
    WEIR_ASSIGN_OR_RETURN(const auto function,
                          PackedFunction::Create(gpu, MovesWholePacks(nest), program));
    launches.push_back({function, ParamsOf(nest), input, {start[0] * size, start[1] * size}});
  }
  return MakeKernel({.unread_inputs = plan.UnreadInputs(problem)},
                    [launches = std::move(launches)](Stream& stream, const KernelArgs& args) {
                      for (const auto& [function, loops, input, start] : launches) {
                        WEIR_RETURN_IF_ERROR(function.Launch(stream, loops.count, loops,
                                                             args.input<char>(input) + start[0],
                                                             args.output<char>(0) + start[1]));
                      }
                      return Status();
                    });
}

constexpr char kName[] = "weir:copy";

template <CopyPlan (*kPlan)(const Problem&)>
constexpr GpuKernels Row(std::string_view op) {
  return {op, GivesNoStrings, OfferOne<PrepareCopies<kPlan>, kName>};
}

constexpr GpuKernels kRows[] = {
    Row<CopyPlan::OfBatchToSpace>("BatchToSpaceND"),
    Row<CopyPlan::OfBroadcastTo>("BroadcastTo"),
    Row<CopyPlan::OfConcat>("ConcatV2"),
    Row<CopyPlan::OfDepthToSpace>("DepthToSpace"),
    Row<CopyPlan::OfFill>("Fill"),
    Row<CopyPlan::OfMirrorPad>("MirrorPad"),
    Row<CopyPlan::OfPack>("Pack"),
    Row<CopyPlan::OfPad>("PadV2"),
    Row<CopyPlan::OfReverse>("ReverseV2"),
    Row<CopyPlan::OfRoll>("Roll"),
    Row<CopyPlan::OfSlice>("Slice"),
    Row<CopyPlan::OfSpaceToDepth>("SpaceToDepth"),
    Row<CopyPlan::OfStridedSlice>("StridedSlice"),
    Row<CopyPlan::OfTile>("Tile"),
    Row<CopyPlan::OfTranspose>("Transpose"),
    Row<CopyPlan::OfSpaceToBatch>("_SpaceToBatch"),
};

}  // namespace

std::span<const GpuKernels> CopyKernels() { return kRows; }

}  // namespace weir::cuda
