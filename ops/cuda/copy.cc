// The ops that only move elements, as one launch for each strided copy.

#include "weir/ops/cuda/copy.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "absl/strings/substitute.h"
#include "weir/ops/cuda/families.h"

namespace weir::cuda {
namespace {

// The greatest number that divides the start and the length of every run, or 1 if they are strided.
int64_t GrainOf(const StridedCopy& copy) {
  if (copy.loops.inner().strides != Offsets{1, 1}) return 1;
  int64_t grain = std::gcd(copy.loops.inner().size, std::gcd(copy.start[0], copy.start[1]));
  for (const Loop& loop : copy.loops.loops().first(copy.loops.loops().size() - 1)) {
    grain = std::gcd(grain, std::gcd(loop.strides[0], loop.strides[1]));
  }
  return grain;
}

// Returns whether the copy turns matrices that are large enough to go in tiles.
bool AddTiledCopy(Sequence& sequence, LoopNest nest, const Array& from, const Array& to) {
  constexpr int kSide = 32;
  const auto dense =
      std::ranges::find_if(nest.loops(), [](const Loop& loop) { return loop.strides[0] == 1; });
  if (dense >= nest.loops().end() - 1 || nest.inner().strides[1] != 1 ||
      std::min(dense->size, nest.inner().size) < kSide / 2) {
    return false;
  }
  const Loop input = nest.Remove(dense - nest.loops().begin()), output = nest.RemoveInner();
  const auto tiles = [](const Loop& loop) {
    return Divisor(CeilDiv(static_cast<int>(loop.size), kSide));
  };
  const TransposeParams params = {ParamsOf(nest),
                                  tiles(input),
                                  tiles(output),
                                  static_cast<int>(input.size),
                                  static_cast<int>(output.size),
                                  static_cast<int>(output.strides[0]),
                                  static_cast<int>(input.strides[1])};
  sequence.Launch({"copy.cuh", absl::StrCat("Transpose<", MovedTypes({from.dtype, to.dtype}), ">")},
                  {params.outer.count * params.input_tiles.value() * params.output_tiles.value(), 1,
                   kBlockThreads, kSide * (kSide + 1) * static_cast<int>(SizeOf(to.dtype))},
                  params, from, to);
  return true;
}

std::vector<CopyPlan> PerOutput(CopyPlan plan) { return {std::move(plan)}; }
std::vector<CopyPlan> PerOutput(std::vector<CopyPlan> plans) { return plans; }

template <auto kPlan>
void BuildCopies(Sequence& sequence, const Problem& problem) {
  for (int output = 0; const CopyPlan& plan : PerOutput(kPlan(problem))) {
    for (const StridedCopy& copy : plan.copies) {
      AddCopy(sequence, copy, Array::Input(problem, copy.input), Array::Output(problem, output));
    }
    ++output;
  }
}

bool MovesNoStrings(const Problem& problem) {
  return problem.num_outputs() > 0 && GivesNoStrings(problem);
}

constexpr char kCopyName[] = "weir:copy";

template <auto kPlan>
constexpr GpuKernels CopyRow(std::string_view op) {
  return {op,
          MovesNoStrings,
          OfferSequence<BuildCopies<kPlan>, kCopyName>,
          /*fuses=*/false,
          {Narrowing::kPasses}};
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
    CopyRow<CopyPlan::OfRegroup>("_Regroup"),
    CopyRow<CopyPlan::OfSpaceToBatch>("_SpaceToBatch"),
};

}  // namespace

std::span<const GpuKernels> CopyKernels() { return kCopyRows; }

void AddCopy(Sequence& sequence, const StridedCopy& copy, const Array& from, const Array& to) {
  const Array source = from.From(copy.start[0]), target = to.From(copy.start[1]);
  if (AddTiledCopy(sequence, copy.loops, source, target)) return;
  const int width = WidthFor(GrainOf(copy), {from.dtype, to.dtype});
  const LoopParams params = ParamsOf(copy.loops);
  sequence.Launch(
      {"copy.cuh", absl::Substitute("Copy<$0, $1>", MovedTypes({from.dtype, to.dtype}), width)},
      GridOf(params.count / width), params, source, target);
}

void AddTranspose(Sequence& sequence, const Shape& shape, std::initializer_list<int> order,
                  const Array& from, const Array& to) {
  const std::vector<int64_t> dense = StridesOf(shape);
  Shape moved;
  std::vector<int64_t> strides;
  for (const int axis : order) {
    moved.push_back(shape[axis]);
    strides.push_back(dense[axis]);
  }
  AddCopy(sequence, {.loops = {moved, strides, StridesOf(moved)}}, from, to);
}

void AddPadding(Sequence& sequence, int64_t length, const Array& from, const Array& to) {
  const auto count = static_cast<int>(to.count);
  sequence.Launch(
      {"copy.cuh", absl::Substitute("PadRows<$0, $1>", TypeOf(from.dtype), TypeOf(to.dtype))},
      GridOf(count / 8), count, static_cast<int>(length),
      Divisor(static_cast<int>(to.count / (from.count / length))), from, to);
}

}  // namespace weir::cuda
