#include "weir/formats/onnx/ranks.h"

#include "weir/formats/onnx/ops/arrays.h"
#include "weir/formats/onnx/ops/control.h"
#include "weir/graph/builder.h"
#include "weir/ops/control.h"

namespace weir::onnx {
namespace {

constexpr int kHighestRank = 8;

// The outputs that the node names, if the input at `position` has this rank.
Lowered LowerAtRank(const OpRow& row, const Call& call, Context& context,
                    std::vector<Output> inputs, int position, int rank) {
  inputs[position] = EnsureShape(inputs[position], Shape::UnknownSizes(rank));
  Call ranked = call.With(context, std::move(inputs));
  const Lowered lowered = row.lower(ranked);
  WEIR_RETURN_IF_ERROR(ranked.Verdict(lowered.status()));
  Outputs named;
  for (int i = 0; i < call.num_outputs(); ++i) {
    if (!call.wants(i)) continue;
    if (i >= std::ssize(*lowered)) return InvalidArgument("it has no output ", i);
    WEIR_RETURN_IF_ERROR(named.emplace_back((*lowered)[i]).status());
  }
  return named;
}

// A builder that fails marks its graph, so the ranks are tried in one that is thrown away.
Ints PossibleRanks(const OpRow& row, const Call& call, int position) {
  Context trial{Graph(), call.context().ops, Sizes(call.context().sizes.cpu())};
  std::vector<Output> inputs(call.num_inputs());
  for (int i = 0; i < call.num_inputs(); ++i) {
    if (!call.has(i)) continue;
    const Output input = call.input(i);
    const ConstantPtr known = call.context().sizes.Whole(input);
    inputs[i] =
        known ? AddNode(kConstOp, {}, ConstAttrs(known), {.graph = &trial.graph})
              : Placeholder(trial.graph, absl::StrCat("input", i), input.dtype(), input.shape());
  }
  Ints ranks;
  for (int rank = 0; rank <= kHighestRank; ++rank) {
    if (LowerAtRank(row, call, trial, inputs, position, rank).ok()) ranks.push_back(rank);
  }
  return ranks;
}

Lowered Dispatch(const OpRow& row, const Call& call, int position, const Ints& ranks) {
  std::vector<Output> inputs(call.num_inputs());
  for (int i = 0; i < call.num_inputs(); ++i) inputs[i] = call.has(i) ? call.input(i) : Output();
  std::vector<Outputs> results;
  std::vector<Branch> branches;
  for (const int64_t rank : ranks) {
    branches.emplace_back([&, rank]() -> std::vector<Output> {
      const Lowered lowered = LowerAtRank(row, call, call.context(), inputs, position, rank);
      return results.emplace_back(lowered.ok() ? *lowered : Outputs(Output(lowered.status())));
    });
  }
  // Any other rank takes a branch that refuses it.
  const Output rank = Dim(Dims(inputs[position]), 0);
  const std::vector<Output> chosen =
      Case(Sum(Cast(Less(call.Vector(ranks), rank), kInt32), 0), branches);
  for (const Output& output : chosen) WEIR_RETURN_IF_ERROR(output.status());
  WEIR_RETURN_IF_ERROR(DescribeAsEither(call, chosen, results));

  Outputs outputs(call.num_outputs());
  for (int i = 0, next = 0; i < call.num_outputs(); ++i) {
    if (call.wants(i)) outputs[i] = chosen[next++];
  }
  return outputs;
}

}  // namespace

Lowered LowerForEachRank(const OpRow& row, const Call& call) {
  for (int position = 0; position < call.num_inputs(); ++position) {
    if (!call.has(position) || call.input(position).shape().has_rank()) continue;
    const Ints ranks = PossibleRanks(row, call, position);
    if (!ranks.empty()) return Dispatch(row, call, position, ranks);
  }
  return UnknownRank();
}

}  // namespace weir::onnx
