// Scatters and unsorted segments. The updates are sorted by their row, and then by their position.
// One thread can then apply all those of an element in order, which needs no atomics and gives the
// CPU's bits.

#include <algorithm>
#include <bit>
#include <limits>

#include "absl/strings/substitute.h"
#include "weir/core/dtype_table.h"
#include "weir/core/errors.h"
#include "weir/ops/cuda/families.h"
#include "weir/ops/cuda/indices.h"
#include "weir/ops/cuda/kernels/scatter_params.h"
#include "weir/ops/cuda/sort.h"
#include "weir/ops/geometry/axes.h"

namespace weir::cuda {
namespace {

constexpr std::string_view kScatterFile = "scatter.cuh";

// The Combining that the end of an op's name calls for.
std::string_view CombiningOf(std::string_view op) {
  return op.ends_with("Update") ? "kReplace"
         : op.ends_with("Sub")  ? "kSubtract"
         : op.ends_with("Prod") ? "kMultiply"
         : op.ends_with("Max")  ? "kMaximum"
         : op.ends_with("Min")  ? "kMinimum"
                                : "kAdd";
}

class ScatterKernel final : public Kernel {
 public:
  // The positions of the indices and of the updates among the inputs. Input 0 is the tensor to
  // start from, unless it is one of those.
  ScatterKernel(int indices, int updates) : indices_(indices), updates_(updates) {}

  Status Prepare(const Problem& problem, Gpu& gpu) {
    WEIR_RETURN_IF_ERROR(Describe(problem));
    const int64_t keys =
        std::max<int64_t>(std::bit_ceil<unsigned>(params_.subscripts.count), params_.tile);
    sort_grid_ = SortGridOf(keys, params_.tile, kKeyBytes);
    needs_.scratch_bytes = keys * kKeyBytes;
    if (updates_ != 2) needs_.unread_inputs = {2};
    if (problem.op().starts_with("Tensor") && std::ranges::count(problem.expiring, 0) != 0) {
      needs_.overwritten_input = 0;
    }

    const DType from = problem.input(updates_).dtype;
    how_ = CombiningOf(problem.op());
    const std::string types = how_ == "kReplace" ? MovedTypes({from, dtype_})
                                                 : absl::StrCat(TypeOf(from), ", ", TypeOf(dtype_));
    const auto function = [&](std::string entry) {
      return gpu.FunctionFor({kScatterFile, std::move(entry)});
    };
    if (updates_ == 0 && how_ != "kAdd") {
      WEIR_ASSIGN_OR_RETURN(clear_,
                            function(absl::StrCat("ClearSegments<", StorageOf(dtype_), ">")));
    }
    WEIR_ASSIGN_OR_RETURN(sort_, function("SortUpdates"));
    WEIR_ASSIGN_OR_RETURN(merger_, TileMerger::Create(gpu, kKeyBytes, keys, keys));
    WEIR_ASSIGN_OR_RETURN(scatter_,
                          function(absl::Substitute("Scatter<Combining::$0, $1>", how_, types)));
    return {};
  }

  Status Run(const KernelArgs& args) const override {
    Stream& stream = StreamOf(args);
    WEIR_RETURN_IF_ERROR(Start(stream, args));
    const int count = params_.subscripts.count;
    if (count == 0) return {};
    WEIR_RETURN_IF_ERROR(LaunchChecked(stream, *sort_, params_.subscripts, sort_grid_, params_,
                                       args.inputs[indices_], args.scratch));
    WEIR_RETURN_IF_ERROR(merger_.Launch(stream, args.scratch));
    return stream.Launch(*scatter_, GridOf(count * params_.width.value()), params_, args.scratch,
                         args.inputs[updates_], args.outputs[0], stream.bad_index());
  }

 private:
  static constexpr int kKeyBytes = 8;

  Status Describe(const Problem& problem) {
    const Shape& shape = problem.output(0).shape;
    const Operand& indices = problem.input(indices_);
    const bool has_subscripts = problem.op().starts_with("Tensor") || problem.op() == "ScatterNd";
    const int depth = has_subscripts ? static_cast<int>(indices.shape.sizes().back()) : 1;
    dtype_ = problem.output(0).dtype;
    elements_ = CountOf(shape);
    params_.width = Divisor(CountOf(AxesFrom(shape, depth)));
    const int count = CountOf(problem.input(updates_).shape) / params_.width.value();
    if (count > kMaxElements / 2) return TooLarge("the number of indices");
    params_.tile = SortTileFor(count);
    WEIR_ASSIGN_OR_RETURN(params_.subscripts,
                          SubscriptsOf(indices.dtype, count, AxesOf(shape, 0, depth),
                                       {.kind = updates_ == 0 ? BadIndex::kId : BadIndex::kIndex}));
    // Those of a variable's scatter have been through _CheckRows.
    if (updates_ == 2 && !has_subscripts) params_.subscripts.check_blocks = 0;
    return {};
  }

  // Writes what the output is before any update.
  Status Start(Stream& stream, const KernelArgs& args) const {
    void* output = args.outputs[0];
    const size_t bytes = elements_ * SizeOf(dtype_);
    if (updates_ == 2) {
      return output == args.inputs[0] ? Status() : stream.Copy(output, args.inputs[0], bytes);
    }
    if (clear_ == nullptr) return stream.Fill(output, 0, bytes);
    return VisitDType<kNumbers - kHalves>(dtype_, [&]<typename T>(std::type_identity<T>) {
      const T value = how_ == "kMaximum"   ? std::numeric_limits<T>::lowest()
                      : how_ == "kMinimum" ? std::numeric_limits<T>::max()
                                           : T{1};
      return stream.Launch(*clear_, GridOf(elements_), elements_, value, output);
    });
  }

  const int indices_;
  const int updates_;
  DType dtype_ = kUnknownDType;
  int elements_ = 0;
  std::string_view how_;
  CombineParams params_{};
  Grid sort_grid_;
  TileMerger merger_;
  const Function* clear_ = nullptr;  // Null if the output starts as zeros or as an input.
  const Function* sort_ = nullptr;
  const Function* scatter_ = nullptr;
};

template <int kIndicesInput, int kUpdatesInput>
Result<std::unique_ptr<Kernel>> PrepareScatter(const Problem& problem, Gpu& gpu) {
  auto kernel = std::make_unique<ScatterKernel>(kIndicesInput, kUpdatesInput);
  WEIR_RETURN_IF_ERROR(kernel->Prepare(problem, gpu));
  return kernel;
}

bool CombinesDType(const Problem& problem) {
  const DTypeSet dtypes = problem.op().ends_with("Update") ? kNumbersAndBool : kNumbers - kHalves;
  return dtypes.contains(problem.output(0).dtype);
}

// Only a scalar in the place of the rows could have too few of them.
bool SupportsScatterOfRows(const Problem& problem) {
  return CombinesDType(problem) && problem.input(2).shape.has_rank();
}

template <int kIndicesInput>
bool SupportsSubscripts(const Problem& problem) {
  return CombinesDType(problem) && HasFewSubscripts(problem.input(kIndicesInput));
}

constexpr char kScatterName[] = "weir:scatter";
constexpr auto kOfferScatter = OfferOne<PrepareScatter<1, 2>, kScatterName>;
constexpr auto kOfferSegments = OfferOne<PrepareScatter<1, 0>, kScatterName>;

constexpr GpuKernels kScatterRows[] = {
    {"ScatterAdd", SupportsScatterOfRows, kOfferScatter},
    {"ScatterNd", SupportsSubscripts<0>, OfferOne<PrepareScatter<0, 1>, kScatterName>},
    {"ScatterSub", SupportsScatterOfRows, kOfferScatter},
    {"ScatterUpdate", SupportsScatterOfRows, kOfferScatter},
    {"TensorScatterAdd", SupportsSubscripts<1>, kOfferScatter},
    {"TensorScatterMax", SupportsSubscripts<1>, kOfferScatter},
    {"TensorScatterMin", SupportsSubscripts<1>, kOfferScatter},
    {"TensorScatterSub", SupportsSubscripts<1>, kOfferScatter},
    {"TensorScatterUpdate", SupportsSubscripts<1>, kOfferScatter},
    {"UnsortedSegmentMax", CombinesDType, kOfferSegments},
    {"UnsortedSegmentMin", CombinesDType, kOfferSegments},
    {"UnsortedSegmentProd", CombinesDType, kOfferSegments},
    {.op = "UnsortedSegmentSum",
     .supports = GivesNoStrings,
     .offer = kOfferSegments,
     .narrowing = {Narrowing::kAccepts}},
};

}  // namespace

std::span<const GpuKernels> ScatterKernels() { return kScatterRows; }

}  // namespace weir::cuda
