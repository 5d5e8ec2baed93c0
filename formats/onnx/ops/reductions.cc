// Ops that combine the elements along some axes, and the losses.

#include "weir/formats/onnx/ops/arrays.h"
#include "weir/formats/onnx/ops/op_table.h"
#include "weir/ops/gather.h"
#include "weir/ops/positional.h"
#include "weir/ops/repeat.h"
#include "weir/ops/scan.h"

namespace weir::onnx {
namespace {

using Reducer = Output (*)(const Input& x, const Input& axes, const ReduceOptions& options);
using Formula = Output (*)(const Output& x, const Output& axes, const ReduceOptions& options);

Output AllAxes(const Call& call, const Output& x) { return call.Fold(Iota(call, Dim(Dims(x), 0))); }

template <Formula kFormula>
Lowered Reduction(Call& call) {
  const Output x = call.input(0);
  std::optional<Output> axes = call.Setting("axes", 1, call.op() == "ReduceSum" ? 13 : 18);
  const bool none_means_none = call.Flag("noop_with_empty_axes");
  const int64_t count = axes ? axes->shape().num_elements() : 0;
  if (count == kAny && !none_means_none) {
    const Output listed = Reshape(*axes, {-1}), all = AllAxes(call, x);
    const Output end = Select(Equal(Dim(listed, 0), 0), Dim(all, 0), 0);
    axes = Join({listed, SliceAlong(call, all, 0, call.Scalar(0), end)});
  }
  if (count == 0) axes = none_means_none ? call.Vector({}) : AllAxes(call, x);
  return CastTo(kFormula(Widened(x), *axes, {call.Flag("keepdims", true)}), x.dtype());
}

template <Reducer kOfNumbers, Reducer kOfBools = kOfNumbers>
Output Plain(const Output& x, const Output& axes, const ReduceOptions& options) {
  return (x.dtype() == kBool ? kOfBools : kOfNumbers)(x, axes, options);
}

Output AsReal(const Output& x) { return kFloats.contains(x.dtype()) ? x : Cast(x, kFloat64); }

Output L1(const Output& x, const Output& axes, const ReduceOptions& options) {
  return Sum(kSignedNumbers.contains(x.dtype()) ? Abs(x) : x, axes, options);
}

Output SumSquare(const Output& x, const Output& axes, const ReduceOptions& options) {
  return Sum(Square(x), axes, options);
}

Output L2(const Output& x, const Output& axes, const ReduceOptions& options) {
  return Sqrt(SumSquare(AsReal(x), axes, options));
}

Output LogSum(const Output& x, const Output& axes, const ReduceOptions& options) {
  return Log(Sum(AsReal(x), axes, options));
}

Output LogSumExp(const Output& given, const Output& axes, const ReduceOptions& options) {
  const Output x = AsReal(given), largest = Max(x, axes, kKeepDims);
  const Output shift = Select(IsFinite(largest), largest, 0);
  return Log(Sum(Exp(x - shift), axes, options)) + Sum(shift, axes, options);
}

template <Output (*kFind)(const Input&, const Input&, DType)>
Lowered ExtremePosition(Call& call) {
  const Output x = call.input(0);
  const int64_t axis = call.Int("axis", 0);
  const Output found = call.Flag("select_last_index")
                           ? Dim(x, axis) - 1 - kFind(Reverse(x, {axis}), axis, kInt64)
                           : kFind(x, axis, kInt64);
  return call.Flag("keepdims", true) ? ExpandDims(found, axis) : found;
}

template <Output (*kScan)(const Input&, const Input&, const ScanOptions&)>
Lowered Running(Call& call) {
  return kScan(call.input(0), call.Fold(AsScalar(call.input(1))),
               {call.Flag("exclusive"), call.Flag("reverse")});
}

// Applies `function`, which works along the last axis, along another.
Result<Output> Along(const Output& x, int64_t given,
                     absl::FunctionRef<Output(const Output&)> function) {
  if (given == -1) return function(x);
  WEIR_ASSIGN_OR_RETURN(const int axis, KnownAxis(x, given));
  const int last = x.shape().rank() - 1;
  return MoveAxis(function(MoveAxis(x, axis, last)), last, axis);
}

// Before opset 13 these ops take all the axes from `axis` on as one.
Lowered OverClasses(Call& call, absl::FunctionRef<Output(const Output&)> function) {
  const Output x = call.input(0);
  const int64_t axis = call.Int("axis", call.opset() < 13 ? 1 : -1);
  if (x.shape().has_rank()) WEIR_RETURN_IF_ERROR(KnownAxis(x, axis).status());
  if (call.opset() >= 13 || axis == -1 || (x.shape().has_rank() && axis == x.shape().rank() - 1)) {
    WEIR_ASSIGN_OR_RETURN(Output y, Along(x, axis, function));
    return y;
  }
  const Output rows = Reshaped(call, x, Stack({Prod(Dims(x, 0, axis), 0), Prod(Dims(x, axis), 0)}));
  return Reshaped(call, function(rows), Dims(x));
}

template <Output (*kBuild)(const Input&)>
Lowered Normalized(Call& call) {
  return OverClasses(call, [](const Output& x) { return kBuild(x); });
}

Lowered LowerHardmax(Call& call) {
  return OverClasses(call, [&](const Output& x) {
    return Cast(Equal(ExpandDims(ArgMax(x, -1), -1), Iota(call, Dim(x, -1))), x.dtype());
  });
}

// `scores` has the logarithms of the probabilities, with the classes last.
Result<Output> LossOf(Call& call, const Output& scores) {
  const Output given = CastTo(call.input(1), kInt64);
  const Output counts = call.has("ignore_index")
                            ? NotEqual(given, call.Scalar(call.Int("ignore_index", 0)))
                            : Filled(call, Dims(given), true);
  const Output labels = Select(counts, given, 0);
  const int last = scores.shape().rank() - 1;
  const Output weights = call.has(2) ? Select(counts, Gather(Widened(call.input(2)), labels), 0)
                                     : Cast(counts, scores.dtype());
  Output losses = Select(counts, -Gather(scores, labels, {last, last}) * weights, 0);
  const std::string reduction = call.String("reduction", "mean");
  const Ints axes = Consecutive(0, last);
  if (reduction == "none") return losses;
  if (reduction == "sum") return Sum(losses, axes);
  if (reduction == "mean") return Sum(losses, axes) / Sum(weights, axes);
  return Unimplemented("with the reduction '", reduction, "'");
}

Lowered LowerLoss(Call& call) {
  const DType dtype = call.input(0).dtype();
  WEIR_ASSIGN_OR_RETURN(const int rank, KnownRank(call.input(0), 2));
  Output scores = MoveAxis(Widened(call.input(0)), 1, rank - 1);
  if (call.op() == "SoftmaxCrossEntropyLoss") scores = LogSoftmax(scores);
  WEIR_RETURN_IF_ERROR(scores.status());
  WEIR_ASSIGN_OR_RETURN(const Output loss, LossOf(call, scores));
  return Outputs{CastTo(loss, dtype), CastTo(MoveAxis(scores, rank - 1, 1), dtype)};
}

constexpr OpRow kReductionsRows[] = {
    {"ArgMax", 1, ExtremePosition<ArgMax>},
    {"ArgMin", 1, ExtremePosition<ArgMin>},
    {"CumProd", 2, Running<Cumprod>},
    {"CumSum", 2, Running<Cumsum>},
    {"Hardmax", 1, LowerHardmax},
    {"LogSoftmax", 1, Normalized<LogSoftmax>},
    {"NegativeLogLikelihoodLoss", {2, 3}, LowerLoss},
    {"ReduceL1", {1, 2}, Reduction<L1>},
    {"ReduceL2", {1, 2}, Reduction<L2>},
    {"ReduceLogSum", {1, 2}, Reduction<LogSum>},
    {"ReduceLogSumExp", {1, 2}, Reduction<LogSumExp>},
    {"ReduceMax", {1, 2}, Reduction<Plain<Max, Any>>},
    {"ReduceMean", {1, 2}, Reduction<Plain<Mean>>},
    {"ReduceMin", {1, 2}, Reduction<Plain<Min, All>>},
    {"ReduceProd", {1, 2}, Reduction<Plain<Prod>>},
    {"ReduceSum", {1, 2}, Reduction<Plain<Sum>>},
    {"ReduceSumSquare", {1, 2}, Reduction<SumSquare>},
    {"Softmax", 1, Normalized<Softmax>},
    {"SoftmaxCrossEntropyLoss", {2, 3}, LowerLoss},
};

}  // namespace

std::span<const OpRow> ReductionRows() { return kReductionsRows; }

}  // namespace weir::onnx
