// The ops that only move elements, as one launch for each strided copy.

#include "weir/ops/cuda/copy.h"

#include <algorithm>
#include <vector>

#include "absl/strings/substitute.h"
#include "weir/core/errors.h"
#include "weir/ops/cuda/families.h"

namespace weir::cuda {
namespace {

bool MovesWholePacks(const LoopNest& nest) {
  const std::span<const Loop> outer = nest.loops().first(nest.loops().size() - 1);
  return nest.inner().strides == Offsets{1, 1} && nest.inner().size % 4 == 0 &&
         std::ranges::all_of(outer, [](const Loop& loop) {
           return loop.strides[0] % 4 == 0 && loop.strides[1] % 4 == 0;
         });
}

std::vector<CopyPlan> PerOutput(CopyPlan plan) { return {std::move(plan)}; }
std::vector<CopyPlan> PerOutput(std::vector<CopyPlan> plans) { return plans; }

template <auto kPlan>
Result<std::unique_ptr<Kernel>> PrepareCopies(const Problem& problem, Gpu& gpu) {
  struct Launch {
    Mover mover;
    int input;
    int output;
  };
  std::vector<Launch> launches;
  CopyPlan all;
  for (int output = 0; const CopyPlan& plan : PerOutput(kPlan(problem))) {
    for (const StridedCopy& copy : plan.copies) {
      WEIR_ASSIGN_OR_RETURN(const Mover mover, Mover::Create(gpu, problem.output(0).dtype, copy));
      launches.push_back({mover, copy.input, output});
      all.copies.push_back(copy);
    }
    ++output;
  }
  return MakeKernel(
      {.unread_inputs = all.UnreadInputs(problem)},
      [launches = std::move(launches)](Stream& stream, const KernelArgs& args) {
        for (const auto& [mover, input, output] : launches) {
          WEIR_RETURN_IF_ERROR(mover.Launch(stream, args.inputs[input], args.outputs[output]));
        }
        return Status();
      });
}

bool MovesNoStrings(const Problem& problem) {
  return problem.num_outputs() > 0 && GivesNoStrings(problem);
}

constexpr char kCopyName[] = "weir:copy";

template <auto kPlan>
constexpr GpuKernels CopyRow(std::string_view op) {
  return {op, MovesNoStrings, OfferOne<PrepareCopies<kPlan>, kCopyName>};
}

constexpr GpuKernels kCopyRows[] = {
    CopyRow<CopyPlan::OfBatchToSpace>("BatchToSpaceND"),
    CopyRow<CopyPlan::OfBroadcastTo>("BroadcastTo"),
    CopyRow<CopyPlan::OfConcat>("ConcatV2"),
    CopyRow<CopyPlan::OfDepthToSpace>("DepthToSpace"),
    CopyRow<CopyPlan::OfFill>("Fill"),
    CopyRow<CopyPlan::OfMirrorPad>("MirrorPad"),
    CopyRow<CopyPlan::OfPack>("Pack"),
    CopyRow<CopyPlan::OfPad>("PadV2"),
    CopyRow<CopyPlan::OfReverse>("ReverseV2"),
    CopyRow<CopyPlan::OfRoll>("Roll"),
    CopyRow<CopyPlan::OfSlice>("Slice"),
    CopyRow<CopyPlan::OfSpaceToDepth>("SpaceToDepth"),
    CopyRow<CopyPlan::OfSplit>("Split"),
    CopyRow<CopyPlan::OfSplit>("SplitV"),
    CopyRow<CopyPlan::OfStridedSlice>("StridedSlice"),
    CopyRow<CopyPlan::OfTile>("Tile"),
    CopyRow<CopyPlan::OfTranspose>("Transpose"),
    CopyRow<CopyPlan::OfSplit>("Unpack"),
    CopyRow<CopyPlan::OfSpaceToBatch>("_SpaceToBatch"),
};

}  // namespace

std::span<const GpuKernels> CopyKernels() { return kCopyRows; }

Result<Mover> Mover::Create(Gpu& gpu, DType dtype, const StridedCopy& copy) {
  const auto program = [&](int width) -> Program {
    return {"elementwise.cuh", absl::Substitute("Copy<$0, $1>", StorageOf(dtype), width)};
  };
  const auto size = static_cast<int64_t>(SizeOf(dtype));
  Mover mover;
  WEIR_ASSIGN_OR_RETURN(mover.function_,
                        PackedFunction::Create(gpu, MovesWholePacks(copy.loops), program));
  mover.loops_ = ParamsOf(copy.loops);
  mover.start_bytes_ = {copy.start[0] * size, copy.start[1] * size};
  return mover;
}

Result<Mover> Mover::Transposing(Gpu& gpu, const Shape& shape, std::initializer_list<int> order) {
  const std::vector<int64_t> dense = StridesOf(shape);
  Shape moved;
  std::vector<int64_t> strides;
  for (const int axis : order) {
    moved.push_back(shape[axis]);
    strides.push_back(dense[axis]);
  }
  return Create(gpu, kFloat32, {.loops = {moved, strides, StridesOf(moved)}});
}

Status Mover::Launch(Stream& stream, const void* from, void* to) const {
  return function_.Launch(stream, loops_.count, loops_,
                          static_cast<const char*>(from) + start_bytes_[0],
                          static_cast<char*>(to) + start_bytes_[1]);
}

}  // namespace weir::cuda
