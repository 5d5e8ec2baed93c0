// What a decoder does to its cache: the rotary embedding, writing rows, and attention.

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "weir/core/errors.h"
#include "weir/ops/cuda/families.h"
#include "weir/ops/cuda/indices.h"
#include "weir/ops/cuda/kernels/cache_params.h"
#include "weir/ops/geometry/attention.h"
#include "weir/ops/geometry/axes.h"

namespace weir::cuda {
namespace {

constexpr std::string_view kCacheFile = "cache.cuh";

Divisor DivisorFor(int64_t size) { return Divisor(static_cast<int>(std::max<int64_t>(size, 1))); }

ThreeStrides FirstThree(std::span<const int64_t> strides) {
  return {
      {static_cast<int>(strides[0]), static_cast<int>(strides[1]), static_cast<int>(strides[2])}};
}

Result<std::unique_ptr<Kernel>> PrepareWriteAt(const Problem& problem, Gpu& gpu) {
  const Operand &buffer = problem.input(0), &rows = problem.input(1);
  const int axis = problem.params<int>(), starts = CountOf(problem.input(2).shape);
  WriteParams params = {.count = CountOf(rows.shape),
                        .width = DivisorFor(AxesFrom(rows.shape, axis + 1).num_elements()),
                        .added = DivisorFor(rows.shape[axis]),
                        .sharing = DivisorFor(AxesOf(rows.shape, 0, axis).num_elements() / starts),
                        .capacity = static_cast<int>(buffer.shape[axis])};
  const int64_t room = std::max<int64_t>(buffer.shape[axis] - rows.shape[axis] + 1, 0);
  WEIR_ASSIGN_OR_RETURN(
      params.starts,
      SubscriptsOf(kInt64, starts, {room},
                   {.kind = BadIndex::kWorded,
                    .words = "rows from position $1 on would not fit a cache on the GPU"}));
  WEIR_ASSIGN_OR_RETURN(
      const Function* function,
      gpu.FunctionFor({kCacheFile, absl::StrCat("WriteRows<", StorageOf(buffer.dtype), ">")}));
  KernelNeeds needs;
  if (std::ranges::count(problem.expiring, 0) != 0) needs.overwritten_input = 0;
  const size_t bytes = buffer.shape.num_elements() * SizeOf(buffer.dtype);
  return MakeKernel(std::move(needs), [=](Stream& stream, const KernelArgs& args) {
    if (args.outputs[0] != args.inputs[0])
      WEIR_RETURN_IF_ERROR(stream.Copy(args.outputs[0], args.inputs[0], bytes));
    return LaunchChecked(stream, *function, params.starts, GridOf(params.count), params,
                         args.inputs[1], args.inputs[2], args.outputs[0]);
  });
}

void BuildRotary(Sequence& sequence, const Problem& problem) {
  const Shape &x = problem.input(0).shape, &tables = problem.input(1).shape;
  const RotaryParams params = {CountOf(x),
                               {DivisorFor(x[1]), DivisorFor(x[2]), DivisorFor(x[3])},
                               FirstThree(StridesOf(tables)),
                               static_cast<int>(tables[3]),
                               DivisorFor(problem.params<bool>() ? 1 : tables[3] / 2)};
  sequence.Launch({kCacheFile, "Rotate"}, GridOf(params.count), params, Array::Input(problem, 0),
                  Array::Input(problem, 1), Array::Input(problem, 2), Array::Output(problem));
}

void BuildGroupedAttention(Sequence& sequence, const Problem& problem) {
  using enum GroupedAttentionParams::Position;
  constexpr int kThreads = 64, kMostPieces = 32;
  const auto& given = problem.params<GroupedAttentionParams>();
  const GroupedAttentionGeometry sizes(problem);
  const GpuProperties& gpu = sequence.gpu().driver()->properties();
  const auto narrow = [](int64_t size) { return static_cast<int>(size); };
  WithArrays<AttendParams> bound = {
      {DivisorFor(sizes.heads), DivisorFor(sizes.queries), DivisorFor(sizes.heads / sizes.groups),
       narrow(sizes.groups), narrow(sizes.capacity), narrow(sizes.positions), narrow(sizes.depth),
       narrow(sizes.width), FirstThree(sizes.query_strides), FirstThree(sizes.begin_strides),
       FirstThree(sizes.end_strides), FirstThree(sizes.bias_strides), given.scale, given.softcap,
       given.zeroes_nan}};
  if (given.has_bias) bound.Point(bound.params.bias, Array::Input(problem, kBias));
  if (given.has_sinks) bound.Point(bound.params.sinks, Array::Input(problem, given.sinks_input()));

  // Few queries divide their keys, so that each multiprocessor has some blocks.
  const int rows = narrow(sizes.batch * sizes.queries * sizes.heads);
  const int most =
      rows > Stream::kCounters ? 1 : std::clamp(narrow(sizes.positions / kThreads), 1, kMostPieces);
  const int pieces = std::clamp(4 * gpu.multiprocessors / rows, 1, most);
  const int64_t shared_bytes = (kThreads + kThreads / 32 + sizes.depth) * int64_t{sizeof(float)};
  if (shared_bytes > 48 << 10) return sequence.Fail(TooLarge("a head of attention"));
  const auto input = [&](int position) { return Array::Input(problem, position); };
  sequence.Launch({kCacheFile, absl::StrCat("Attend<", TypeOf(input(kKeys).dtype), ">")},
                  {rows, pieces, kThreads, narrow(shared_bytes)}, bound, input(kQueries),
                  input(kKeys), input(kValues), input(kBegins), input(kEnds),
                  sequence.Scratch(kFloat32, int64_t{rows} * pieces * (sizes.width + 2)),
                  Array::Output(problem), Array{Array::kCounters});
}

bool CachesSingles(const Problem& problem) {
  return IsSingle(problem.input(GroupedAttentionParams::kKeys).dtype);
}

constexpr char kWriteName[] = "weir:write_at", kRotaryName[] = "weir:rotary",
               kAttendName[] = "weir:attend";

constexpr GpuKernels kCacheRows[] = {
    {"_GroupedAttention", CachesSingles, OfferSequence<BuildGroupedAttention, kAttendName>},
    {"_Rotary", TakesFloat32, OfferSequence<BuildRotary, kRotaryName>},
    {"_WriteAt", GivesNoStrings, OfferOne<PrepareWriteAt, kWriteName>},
};

}  // namespace

std::span<const GpuKernels> CacheKernels() { return kCacheRows; }

}  // namespace weir::cuda
