// Ops that put numbers in bins, and count them there.

#include <algorithm>

#include "weir/ops/host/host_rows.h"
#include "weir/ops/host/sparse/coordinates.h"
#include "weir/ops/host/sparse/families.h"

namespace weir::host {
namespace {

constexpr DTypeSet kCounts = {kInt32, kInt64, kFloat32, kFloat64};

Params ParseBoundaries(AttrReader& attrs) {
  auto boundaries = attrs.Get<std::vector<float>>("boundaries");
  if (!std::ranges::is_sorted(boundaries)) attrs.Fail("boundaries", "must be sorted");
  return Params::Of(std::move(boundaries));
}

Status FindBuckets(const HostCall& call) {
  const auto& boundaries = call.params<std::vector<float>>();
  return VisitDType<kCounts>(call.input(0).dtype(), [&]<typename T>(std::type_identity<T>) {
    std::ranges::transform(call.in<T>(0), call.out<int32_t>(0).begin(), [&](T value) {
      return std::upper_bound(boundaries.begin(), boundaries.end(), value) - boundaries.begin();
    });
  });
}

Params ParseBoundType(AttrReader& attrs) {
  return Params::Of(ParseDType(attrs, "out_type", kIndices));
}

Status InferBounds(Inference& node) {
  WEIR_ASSIGN_OR_RETURN(const Shape sorted, Expect(node, 0, "the sorted rows", {kAny, kAny}));
  WEIR_ASSIGN_OR_RETURN(const Shape values, Expect(node, 1, "the values", {sorted[0], kAny}));
  node.AddOutput(node.params<DType>(), values);
  return {};
}

template <bool kUpper>
Status FindBounds(const HostCall& call) {
  const int64_t length = call.shape(0)[1], width = call.shape(1)[1];
  Ints places(call.input(1).num_elements());
  WEIR_RETURN_IF_ERROR(
      VisitDType<kNumbers>(call.input(0).dtype(), [&]<typename T>(std::type_identity<T>) {
        for (int64_t i = 0; const T value : call.in<T>(1)) {
          const T* row = call.in<T>(0).data() + i / width * length;
          places[i++] = (kUpper ? std::upper_bound(row, row + length, value)
                                : std::lower_bound(row, row + length, value)) -
                        row;
        }
      }));
  return call.GiveIntegers(0, places);
}

Params ParseBinary(AttrReader& attrs) { return Params::Of(attrs.Optional("binary_output", false)); }

// The last two inputs are the number of bins and the weights. `rows` is the shape of the result
// without its bins.
Status InferBins(Inference& node, const Shape& rows) {
  WEIR_ASSIGN_OR_RETURN(const int64_t bins,
                        SizeFrom(node, node.num_inputs() - 2, "the number of bins"));
  node.AddOutput(node.dtype(node.num_inputs() - 1), rows.has_rank() ? Joined(rows, {bins}) : rows);
  return {};
}

// Input `values` has the bins, and row_of(i) is the row of value i.
Status CountInBins(const HostCall& call, int values, const Shape& rows, const auto& row_of) {
  const Integers ids = call.integers(values);
  const Tensor& weights = call.input(call.num_inputs() - 1);
  const int64_t bins = call.integers(call.num_inputs() - 2)[0];
  if (bins < 0) return InvalidArgument("the number of bins is ", bins);
  if (weights.num_elements() != 0 && weights.shape() != call.shape(values))
    return InvalidArgument("the weights must have the shape ", call.shape(values), ", or be empty");
  WEIR_RETURN_IF_ERROR(call.Make(0, Joined(rows, {bins})));
  return VisitDType<kCounts>(weights.dtype(), [&]<typename T>(std::type_identity<T>) -> Status {
    const std::span counts = call.out<T>(0);
    std::ranges::fill(counts, 0);
    for (int64_t i = 0; i < ids.size(); ++i) {
      if (ids[i] < 0)
        return InvalidArgument("value ", i, " is ", ids[i], " but cannot be negative");
      if (ids[i] >= bins) continue;
      T& count = counts[row_of(i) * bins + ids[i]];
      count = call.params<bool>()
                  ? 1
                  : count + (weights.num_elements() == 0 ? 1 : ElementsOf<T>(weights)[i]);
    }
    return {};
  });
}

Status InferFlatBins(Inference& node) { return InferBins(node, {}); }

Status CountAll(const HostCall& call) {
  return CountInBins(call, 0, {}, [](int64_t) { return 0; });
}

Shape RowsOfDense(const Shape& input) {
  return input.has_rank() ? AxesOf(input, 0, input.rank() == 2) : input;
}

Status InferDenseBins(Inference& node) {
  return node.shape(0).rank() > 2 ? InvalidArgument("the values must have at most 2 axes")
                                  : InferBins(node, RowsOfDense(node.shape(0)));
}

Status CountDense(const HostCall& call) {
  const Shape& shape = call.shape(0);
  return CountInBins(call, 0, RowsOfDense(shape),
                     [&](int64_t i) { return shape.rank() == 2 ? i / shape[1] : 0; });
}

Status InferRaggedBins(Inference& node) { return InferBins(node, {kAny}); }

Status CountRagged(const HostCall& call) {
  const Integers splits = call.integers(0);
  WEIR_RETURN_IF_ERROR(CheckSplits(splits, call.input(1).num_elements()));
  int64_t row = 0;
  return CountInBins(call, 1, {splits.size() - 1}, [&](int64_t i) {
    while (splits[row + 1] <= i) ++row;
    return row;
  });
}

Status InferSparseBins(Inference& node) {
  WEIR_ASSIGN_OR_RETURN(const SparseSizes sizes, ExpectSparse(node, 0, 1, 2));
  if (sizes.rank == 0 || sizes.rank > 2) return InvalidArgument("the values must have 1 or 2 axes");
  return InferBins(node, sizes.rank == kAny
                             ? Shape::UnknownRank()
                             : Shape::UnknownSizes(static_cast<int>(sizes.rank) - 1));
}

Status CountSparse(const HostCall& call) {
  WEIR_ASSIGN_OR_RETURN(const Coordinates indices, Coordinates::Of(call, 0, 2));
  return CountInBins(call, 1, Shape(indices.shape().first(indices.rank() - 1)),
                     [&](int64_t i) { return indices.rank() == 2 ? indices[i][0] : 0; });
}

constexpr OpDef kCountingOps[] = {
    Measured<InferFlatBins, CountAll>("Bincount",
                                      {"arr: int32, size: int32, weights: T -> bins: T", kCounts},
                                      ParseBinary, {1, 1}),
    Computed<InferEach<kInt32>, FindBuckets>(
        "Bucketize", {"input: T -> output: int32; boundaries: [float]", kCounts}, ParseBoundaries),
    Measured<InferDenseBins, CountDense>(
        "DenseBincount",
        {"input: Tidx, size: Tidx, weights: T -> output: T; binary_output: bool = false", kIndices,
         kCounts},
        ParseBinary, {1, 1}),
    Computed<InferBounds, FindBounds<false>>(
        "LowerBound",
        {"sorted_inputs: T, values: T -> output: out_type; out_type: type = int32", kNumbers},
        ParseBoundType),
    Measured<InferRaggedBins, CountRagged>("RaggedBincount",
                                           {"splits: int64, values: Tidx, size: Tidx, weights: T "
                                            "-> output: T; binary_output: bool = false",
                                            kIndices, kCounts},
                                           ParseBinary, {2, 2}),
    Measured<InferSparseBins, CountSparse>(
        "SparseBincount",
        {"indices: int64, values: Tidx, dense_shape: int64, size: Tidx, weights: T -> output: T; "
         "binary_output: bool = false",
         kIndices, kCounts},
        ParseBinary, {3, 3}),
    Computed<InferBounds, FindBounds<true>>(
        "UpperBound",
        {"sorted_inputs: T, values: T -> output: out_type; out_type: type = int32", kNumbers},
        ParseBoundType),
};

}  // namespace

std::span<const OpDef> CountingOps() { return kCountingOps; }

}  // namespace weir::host
