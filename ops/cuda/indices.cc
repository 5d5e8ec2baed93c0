// Gathers and scatters of rows, and the check of their indices.

#include "weir/ops/cuda/indices.h"

#include <bit>

#include "absl/strings/substitute.h"
#include "weir/core/errors.h"
#include "weir/ops/cuda/families.h"
#include "weir/ops/geometry/axes.h"
#include "weir/ops/geometry/indexing.h"

namespace weir::cuda {
namespace {

constexpr std::string_view kIndicesFile = "indices.cuh";

Result<std::unique_ptr<Kernel>> PrepareGather(const Problem& problem, Gpu& gpu) {
  const Shape& x = problem.input(0).shape;
  const Operand& indices = problem.input(1);
  const int64_t axis = ToIntegers(*problem.input(2).constant->held())[0];
  WEIR_ASSIGN_OR_RETURN(
      const GatherAxes axes,
      GatherAxes::Of({axis, problem.params<GatherOptions>().batch_axes}, x, indices.shape));
  const GatherParams params = {.count = CountOf(problem.output(0).shape),
                               .width = Divisor(CountOf(AxesFrom(x, axes.axis + 1))),
                               .picks = Divisor(CountOf(AxesFrom(indices.shape, axes.batch))),
                               .blocks = Divisor(CountOf(AxesOf(x, axes.batch, axes.axis))),
                               .rows = static_cast<int>(x[axes.axis])};
  WEIR_ASSIGN_OR_RETURN(const IndexCheck check,
                        IndexCheck::Create(gpu, indices, params.rows, BadIndex::kIndex));
  WEIR_ASSIGN_OR_RETURN(
      const Function* gather,
      gpu.FunctionFor(
          {kIndicesFile, absl::Substitute("Gather<$0, $1>", StorageOf(problem.output(0).dtype),
                                          IndexTypeOf(indices))}));
  return MakeKernel({.unread_inputs = {2}}, [=](Stream& stream, const KernelArgs& args) {
    WEIR_RETURN_IF_ERROR(check.Launch(stream, args.inputs[1]));
    return stream.Launch(*gather, GridOf(params.count), params, args.inputs[0], args.inputs[1],
                         args.outputs[0]);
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

// Sorts the updates by their row, and then by their position. One thread can then apply all those
// of an element in order, which needs no atomics and gives the CPU's bits.
class ScatterKernel final : public Kernel {
 public:
  Status Prepare(const Problem& problem, Gpu& gpu) {
    const Shape& shape = problem.output(0).shape;
    const Operand& indices = problem.input(1);
    segments_ = problem.op() == "UnsortedSegmentSum";
    bytes_ = shape.num_elements() * sizeof(float);
    params_ = {.updates = CountOf(indices.shape),
               .width = Divisor(std::max(CountOf(AxesFrom(shape, 1)), 1)),
               .rows = static_cast<int>(shape[0])};
    if (params_.updates > kMaxElements / 2) return TooLarge("the number of indices");
    keys_ = static_cast<int>(std::bit_ceil<unsigned>(std::max(params_.updates, kKeysPerBlock)));
    needs_.scratch_bytes = keys_ * sizeof(uint64_t);
    if (segments_) needs_.unread_inputs = {2};

    const std::string_view combine = problem.op() == "ScatterUpdate" ? "Replace"
                                     : problem.op() == "ScatterSub"  ? "Subtract"
                                                                     : "Add";
    const auto function = [&](std::string entry) {
      return gpu.FunctionFor({kIndicesFile, std::move(entry)});
    };
    if (segments_) {
      WEIR_ASSIGN_OR_RETURN(check_, IndexCheck::Create(gpu, indices, params_.rows, BadIndex::kId));
    }
    WEIR_ASSIGN_OR_RETURN(make_keys_,
                          function(absl::StrCat("MakeKeys<", IndexTypeOf(indices), ">")));
    WEIR_ASSIGN_OR_RETURN(sort_, function("SortKeys"));
    WEIR_ASSIGN_OR_RETURN(scatter_, function(absl::StrCat("Scatter<", combine, ">")));
    return {};
  }

  Status Run(const KernelArgs& args) const override {
    Stream& stream = StreamOf(args);
    void* output = args.outputs[0];
    if (segments_) {
      WEIR_RETURN_IF_ERROR(stream.Fill(output, 0, bytes_));
    } else if (output != args.inputs[0]) {
      WEIR_RETURN_IF_ERROR(stream.Copy(output, args.inputs[0], bytes_));
    }
    if (params_.updates == 0) return {};
    // Those of a variable's scatter have been through _CheckRows.
    if (segments_) WEIR_RETURN_IF_ERROR(check_.Launch(stream, args.inputs[1]));
    WEIR_RETURN_IF_ERROR(
        stream.Launch(*make_keys_, GridOf(keys_), params_, args.inputs[1], args.scratch));
    WEIR_RETURN_IF_ERROR(Sort(stream, args.scratch));
    return stream.Launch(*scatter_, GridOf(params_.updates * params_.width.value()), params_,
                         args.scratch, args.inputs[segments_ ? 0 : 2], output, stream.bad_index());
  }

 private:
  static constexpr int kKeysPerBlock = 2 * kBlockThreads;

  // The steps that stay within a block share a launch.
  Status Sort(Stream& stream, void* keys) const {
    const auto launch = [&](SortParams steps) {
      return stream.Launch(*sort_, GridOf(keys_ / 2), steps, keys);
    };
    WEIR_RETURN_IF_ERROR(launch({2, kKeysPerBlock, kKeysPerBlock / 2, 1}));
    for (int64_t run = 2 * kKeysPerBlock; run <= keys_; run *= 2) {
      const auto length = static_cast<int>(run);
      for (int gap = length / 2; gap >= kKeysPerBlock; gap /= 2) {
        WEIR_RETURN_IF_ERROR(launch({length, length, gap, gap}));
      }
      WEIR_RETURN_IF_ERROR(launch({length, length, kKeysPerBlock / 2, 1}));
    }
    return {};
  }

  bool segments_ = false;
  size_t bytes_ = 0;
  ScatterParams params_;
  int keys_ = 0;
  IndexCheck check_;
  const Function* make_keys_ = nullptr;
  const Function* sort_ = nullptr;
  const Function* scatter_ = nullptr;
};

Result<std::unique_ptr<Kernel>> PrepareScatter(const Problem& problem, Gpu& gpu) {
  auto kernel = std::make_unique<ScatterKernel>();
  WEIR_RETURN_IF_ERROR(kernel->Prepare(problem, gpu));
  return kernel;
}

// Only a scalar in the place of the rows could have too few of them.
bool SupportsScatter(const Problem& problem) {
  return TakesFloat32(problem) && problem.input(2).shape.has_rank();
}

constexpr char kCheckName[] = "weir:check";
constexpr char kGatherName[] = "weir:gather";
constexpr char kScatterName[] = "weir:scatter";

constexpr GpuKernels kIndicesRows[] = {
    {"GatherV2", GivesNoStrings, OfferOne<PrepareGather, kGatherName>},
    {"ScatterAdd", SupportsScatter, OfferOne<PrepareScatter, kScatterName>},
    {"ScatterSub", SupportsScatter, OfferOne<PrepareScatter, kScatterName>},
    {"ScatterUpdate", SupportsScatter, OfferOne<PrepareScatter, kScatterName>},
    {"UnsortedSegmentSum", TakesFloat32, OfferOne<PrepareScatter, kScatterName>},
    {"_CheckRows", GivesNoStrings, OfferOne<PrepareCheckRows, kCheckName>},
};

}  // namespace

std::span<const GpuKernels> IndexKernels() { return kIndicesRows; }

std::string_view IndexTypeOf(const Operand& indices) {
  return indices.dtype == kInt32 ? "int" : "long long";
}

Result<IndexCheck> IndexCheck::Create(Gpu& gpu, const Operand& indices, int64_t limit,
                                      BadIndex::Kind kind) {
  IndexCheck check;
  check.count_ = CountOf(indices.shape);
  check.report_ = {.kind = kind, .limit = limit};
  WEIR_ASSIGN_OR_RETURN(
      check.function_,
      gpu.FunctionFor({kIndicesFile, absl::StrCat("Check<", IndexTypeOf(indices), ">")}));
  return check;
}

Status IndexCheck::Launch(Stream& stream, const void* indices) const {
  stream.ExpectBadIndices();
  return stream.Launch(*function_, {.threads = kBlockThreads, .shared_bytes = sizeof(int)}, count_,
                       report_, indices, stream.bad_index());
}

}  // namespace weir::cuda
