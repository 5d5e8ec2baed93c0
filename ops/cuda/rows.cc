#include "weir/ops/cuda/rows.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/substitute.h"
#include "weir/core/errors.h"
#include "weir/ops/cuda/families.h"
#include "weir/ops/cuda/indices.h"
#include "weir/ops/geometry/params.h"

namespace weir::cuda {
namespace {

// `kernel` is one of kernels/rows.cuh, and `options` are its template's arguments after Out.
void LaunchRows(Sequence& sequence, std::string_view kernel, std::string_view options,
                const Chain& chain, const Array& output, const auto&... arguments) {
  constexpr int kLeastThreads = 128;
  const int count = CountOf(chain.shape());
  if (count == 0) return;
  const auto length = static_cast<int>(chain.shape().sizes().back());
  const int width = chain.WidthFor(length, output.dtype);
  const int held = width == 1 ? 8 : 4;
  const int lanes =
      std::max(PowerOfTwoFor(CeilDiv(length / width, held), RowParams::kMostLanes), 32);
  const int threads = lanes == 32 ? kLeastThreads : lanes;
  const RowParams params = {count / length, length, lanes};
  const int packs = length / width <= lanes * held ? held : 0;
  sequence.Launch(
      chain.ProgramFor("rows.cuh", absl::Substitute("$0<Row<Chain, $1, $2>, $3, $4>", kernel, width,
                                                    packs, TypeOf(output.dtype), options)),
      {CeilDiv(params.rows, threads / lanes), 1, threads, threads / 32 * int{sizeof(double)}},
      params, chain.Bind(sequence), arguments..., output);
}

void AddCrossEntropy(Sequence& sequence, const Problem& problem, const Chain& logits) {
  const int position = problem.operations.back().inputs[1];
  const Array labels = Array::Input(problem, position), losses = Array::Output(problem, 0);
  const Result<IndexCheck> check = IndexCheck::Create(sequence.gpu(), problem.input(position),
                                                      logits.shape()[1], BadIndex::kLabel);
  if (!check.ok()) return sequence.Fail(check.status());
  sequence.Add({labels}, [labels, check = *check](Stream& stream, const KernelArgs& args) {
    return check.Launch(stream, labels.In(args));
  });
  LaunchRows(sequence, "CrossEntropy",
             absl::StrCat(TypeOf(losses.dtype), ", ", TypeOf(labels.dtype)), logits,
             Array::Output(problem, 1), labels, losses);
}

void AddLayerNorm(Sequence& sequence, const Problem& problem, const Chain& x) {
  const Operation& norm = problem.operations.back();
  const auto [epsilon, centred] = norm.params.as<LayerNormParams>();
  const auto optional = [&](size_t i) {
    return i < norm.inputs.size() ? Array::Input(problem, norm.inputs[i]) : Array();
  };
  const Array scale = optional(1), offset = optional(2);
  LaunchRows(sequence, "LayerNorm",
             absl::Substitute("$0, $1, $2", TypeOf(scale.dtype), TypeOf(offset.dtype), centred), x,
             Array::Output(problem), epsilon, scale, offset);
}

void AddLayerNormGradient(Sequence& sequence, const Problem& problem, Chain chain) {
  const Operation& last = problem.operations.back();
  const auto [epsilon, centred] = last.params.as<LayerNormParams>();
  const std::string dy = chain.result(), type(chain.type());
  const std::string x = chain.Read(Array::Input(problem, last.inputs[1]), chain.shape());
  chain.Let(absl::StrCat("Two<", type, ">"), absl::StrCat("{", dy, ", ", x, "}"));
  LaunchRows(sequence, "LayerNormGradient", absl::Substitute("$0, $1", type, centred), chain,
             Array::Output(problem), epsilon);
}

constexpr GpuKernels RowsRow(std::string_view op, Narrowing::Kind narrowing = Narrowing::kAccepts) {
  return {op, GivesNoStrings, OfferRows, /*fuses=*/false, {narrowing}};
}

constexpr GpuKernels kRowsRows[] = {
    RowsRow("LogSoftmax"), RowsRow("Softmax"), RowsRow("SparseSoftmaxCrossEntropyWithLogits"),
    RowsRow("WeirLayerNorm", Narrowing::kPasses), RowsRow("_LayerNormGrad", Narrowing::kPasses)};

}  // namespace

std::span<const GpuKernels> RowKernels() { return kRowsRows; }

void AddSoftmax(Sequence& sequence, const Chain& logits, bool zero_nan, const Array& output) {
  LaunchRows(sequence, "Softmax", zero_nan ? "false, true" : "false, false", logits, output);
}

void AddLessPeaks(Sequence& sequence, const Chain& x, const Array& peaks, const Array& output) {
  LaunchRows(sequence, "LessPeak", "float", x, output, peaks);
}

bool RewritesRows(const Operation& operation) {
  return std::ranges::count(kRowsRows, operation.op, &GpuKernels::op) != 0;
}

Candidates OfferRows(const Problem& problem, const GpuContext& context) {
  const std::optional<Chain> chain = Chain::BeforeLast(problem);
  if (!chain) return {};
  const std::string_view op = problem.operations.back().op;
  const auto build = [&problem, op, chain = *chain](Sequence& sequence) {
    if (op == "WeirLayerNorm") return AddLayerNorm(sequence, problem, chain);
    if (op == "_LayerNormGrad") return AddLayerNormGradient(sequence, problem, chain);
    if (op == "Softmax")
      return AddSoftmax(sequence, chain, /*zero_nan=*/false, Array::Output(problem));
    if (op == "LogSoftmax")
      return LaunchRows(sequence, "Softmax", "true, false", chain, Array::Output(problem));
    AddCrossEntropy(sequence, problem, chain);
  };
  return {CandidateOf(absl::StrContains(op, "LayerNorm") ? "weir:layer_norm" : "weir:softmax",
                      problem, context.gpu, build)};
}

}  // namespace weir::cuda
