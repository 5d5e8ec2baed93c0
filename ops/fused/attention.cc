#include <algorithm>
#include <numeric>
#include <ranges>

#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/fused/families.h"
#include "weir/ops/fused/transformer.h"
#include "weir/ops/gather.h"
#include "weir/ops/geometry/axes.h"
#include "weir/ops/geometry/product.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/logic.h"
#include "weir/ops/op_rows.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reduce.h"

namespace weir {
namespace {

using Axes = AttentionParams::Axes;

constexpr const char* kAxesNames[] = {"q_axes", "k_axes", "v_axes"};
constexpr const char* kPickNames[] = {"q_pick", "k_pick", "v_pick"};

void CheckOrder(AttrReader& attrs, std::string_view name, const Axes& axes, int64_t rank) {
  if (std::ranges::is_permutation(axes, std::views::iota(int64_t{0}, rank))) return;
  attrs.Fail(name, absl::StrCat("is no order of ", rank, " axes"));
}

AttentionParams::Factor ParseFactor(AttrReader& attrs, int position, int64_t rank) {
  AttentionParams::Factor factor{attrs.Get<Axes>(kAxesNames[position])};
  Axes all = factor.axes;
  if (const auto pick = attrs.Get<Axes>(kPickNames[position]); !pick.empty()) {
    factor.pick = {pick.front(), pick.back()};
    all.push_back(pick.front());
  }
  CheckOrder(attrs, kAxesNames[position], all, rank + factor.pick.has_value());
  return factor;
}

std::vector<ScoreStep> ParseSteps(AttrReader& attrs) {
  const auto kinds = attrs.Get<std::vector<int64_t>>("steps");
  const auto fills = attrs.Get<std::vector<float>>("fills");
  const auto valid = [](int64_t kind) { return 0 <= kind && kind <= ScoreStep::kZeroNan; };
  if (kinds.size() != fills.size() || !std::ranges::all_of(kinds, valid) ||
      std::ranges::count(kinds, ScoreStep::kSoftmax) != 1) {
    attrs.Fail("steps", "must be kinds of step, with a fill each and with one softmax");
    return {};
  }
  std::vector<ScoreStep> steps(kinds.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    steps[i] = {static_cast<ScoreStep::Kind>(kinds[i]), fills[i]};
  }
  return steps;
}

Params ParseAttention(AttrReader& attrs) {
  AttentionParams params{.scale = attrs.Get<float>("scale"),
                         .steps = ParseSteps(attrs),
                         .output_axes = attrs.Get<Axes>("output_axes"),
                         .broadcasts = attrs.Get<bool>("broadcasts")};
  const int64_t rank = std::ssize(params.output_axes);
  CheckOrder(attrs, "output_axes", params.output_axes, rank);
  if (rank < 2 || params.output_axes.back() != rank - 1) {
    attrs.Fail("output_axes", "must leave the last axis of a matrix last");
  }
  for (int i = 0; i < 3; ++i) params.factors[i] = ParseFactor(attrs, i, rank);
  return Params::Of(std::move(params));
}

// The shape of q, k or v as its product sees it.
Result<Shape> FactorShape(const Inference& node, int position) {
  const auto& [axes, pick] = node.params<AttentionParams>().factors[position];
  const Shape& shape = node.shape(position);
  const int64_t rank = std::ssize(axes) + pick.has_value();
  if (shape.rank() != rank)
    return InvalidArgument("input ", position, " must have ", rank, " axes");
  const int64_t size = pick ? shape[static_cast<int>(pick->axis)] : kAny;
  if (size != kAny && (pick->index < 0 || pick->index >= size)) {
    return InvalidArgument("the index ", pick->index, " is not in [0, ", size, ")");
  }
  return Permuted(shape, axes);
}

// The shape of `left` times k or v.
Result<Shape> ProductWith(const Shape& left, const Inference& node, int position) {
  WEIR_ASSIGN_OR_RETURN(const Shape right, FactorShape(node, position));
  if (!node.params<AttentionParams>().broadcasts) {
    const int batch = right.rank() - 2;
    WEIR_RETURN_IF_ERROR(Merge(AxesOf(left, 0, batch), AxesOf(right, 0, batch)).status());
  }
  return ProductShape(left, right);
}

template <int kFirstMask>
Result<Shape> AttendedShape(const Inference& node) {
  const auto& params = node.params<AttentionParams>();
  if (node.num_inputs() !=
      kFirstMask + std::ranges::count_if(params.steps, &ScoreStep::reads_input)) {
    return InvalidArgument("the inputs must be q, k, v and those of the steps");
  }
  WEIR_ASSIGN_OR_RETURN(const Shape queries, FactorShape(node, 0));
  WEIR_ASSIGN_OR_RETURN(Shape scores, ProductWith(queries, node, 1));
  int input = kFirstMask;
  for (const ScoreStep& step : params.steps) {
    if (!step.reads_input()) continue;
    const DType dtype = step.kind == ScoreStep::kSelect ? kBool : node.dtype(0);
    const Shape& shape = node.shape(input);
    if (node.dtype(input) != dtype || !shape.has_rank() || shape.rank() > scores.rank()) {
      return InvalidArgument("input ", input, " must be ", dtype, " of at most ", scores.rank(),
                             " axes");
    }
    WEIR_ASSIGN_OR_RETURN(scores, Broadcast(scores, shape));
    ++input;
  }
  WEIR_ASSIGN_OR_RETURN(const Shape result, ProductWith(scores, node, 2));
  return Permuted(result, params.output_axes);
}

Attrs AttrsOf(const AttentionParams& params) {
  std::vector<int64_t> kinds;
  std::vector<float> fills;
  for (const auto [kind, fill] : params.steps) {
    kinds.push_back(kind);
    fills.push_back(fill);
  }
  Attrs attrs = {{"scale", params.scale},
                 {"steps", kinds},
                 {"fills", fills},
                 {"output_axes", params.output_axes},
                 {"broadcasts", params.broadcasts}};
  for (int i = 0; i < 3; ++i) {
    const auto& [axes, pick] = params.factors[i];
    attrs[kAxesNames[i]] = axes;
    attrs[kPickNames[i]] = pick ? Axes{pick->axis, pick->index} : Axes();
  }
  return attrs;
}

Status InferAttentionGradient(Inference& node) {
  WEIR_ASSIGN_OR_RETURN(const Shape result, AttendedShape<4>(node));
  WEIR_RETURN_IF_ERROR(Merge(result, node.shape(3)).status());
  for (int i = 0; i < 3; ++i) node.AddOutput(node.dtype(i), node.shape(i));
  return {};
}

// q, k or v as its product sees it.
Output FactorOf(const Node& node, int position) {
  auto [axes, pick] = node.params.as<AttentionParams>().factors[position];
  if (!pick) return Transpose(node.input(position), axes);
  for (int64_t& axis : axes) axis -= axis > pick->axis;
  return Transpose(Gather(node.input(position), pick->index, {.axis = pick->axis}), axes);
}

// The scores after all their steps, whose inputs begin with `input`.
Output WeightsOf(const Node& node, int input) {
  const auto& params = node.params.as<AttentionParams>();
  Output scores = BatchMatMul(FactorOf(node, 0), FactorOf(node, 1)) * params.scale;
  for (const ScoreStep& step : params.steps) {
    const Output mask = step.reads_input() ? node.input(input++) : Output();
    // clang-format off
    switch (step.kind) {
      case ScoreStep::kAdd:      scores = scores + mask; break;
      case ScoreStep::kMultiply: scores = scores * mask; break;
      case ScoreStep::kSelect:   scores = Select(mask, scores, step.fill); break;
      case ScoreStep::kSoftmax:  scores = Softmax(scores); break;
      case ScoreStep::kZeroNan:  scores = Select(IsNan(scores), 0, scores); break;
    }
    // clang-format on
  }
  return scores;
}

std::vector<Output> DecomposeAttention(const Node& node) {
  return {Transpose(BatchMatMul(WeightsOf(node, 3), FactorOf(node, 2)),
                    node.params.as<AttentionParams>().output_axes)};
}

Output Untransposed(const Output& x, const Axes& axes) {
  Axes back(axes.size());
  for (int64_t i = 0; i < std::ssize(axes); ++i) back[axes[i]] = i;
  return Transpose(x, back);
}

std::vector<Output> DecomposeAttentionGradient(const Node& node) {
  const auto& params = node.params.as<AttentionParams>();
  const Output weights = WeightsOf(node, 4), dy = Untransposed(node.input(3), params.output_axes);
  const Output d_weights = BatchMatMul(dy, FactorOf(node, 2), {.transpose_b = true});
  Output d_scores =
      (d_weights - Sum(d_weights * weights, -1, {.keep_dims = true})) * weights * params.scale;
  for (int i = 4; i < std::ssize(node.inputs); ++i) {
    if (node.inputs[i].dtype() == kBool) d_scores = Select(node.input(i), d_scores, 0);
  }
  if (params.broadcasts)
    d_scores = SumToShapeOf(d_scores, BatchMatMul(FactorOf(node, 0), FactorOf(node, 1)));
  std::vector<Output> slopes = {BatchMatMul(d_scores, FactorOf(node, 1), {.transpose_b = true}),
                                BatchMatMul(FactorOf(node, 0), d_scores, {.transpose_a = true}),
                                BatchMatMul(weights, dy, {.transpose_a = true})};
  for (int i = 0; i < 3; ++i) {
    if (params.broadcasts) slopes[i] = SumToShapeOf(slopes[i], FactorOf(node, i), /*own_axes=*/2);
    slopes[i] = Untransposed(slopes[i], params.factors[i].axes);
  }
  return slopes;
}

constexpr OpDef kAttentionGradOp = {
    .name = "_AttentionGrad",
    .schema = {"q: T, k: T, v: T, dy: T, masks: Tmasks... -> dq: T, dk: T, dv: T", kFloats},
    .parse = ParseAttention,
    .infer = InferAttentionGradient,
    .decompose = DecomposeAttentionGradient,
    .gradient = ThroughDecomposition};

std::vector<Output> WithoutPicks(const Node& node) {
  AttentionParams params = node.params.as<AttentionParams>();
  std::vector<Input> inputs;
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    const bool picks = i < 3 && params.factors[i].pick;
    inputs.emplace_back(picks ? FactorOf(node, i) : node.input(i));
    if (!picks) continue;
    params.factors[i].pick.reset();
    std::iota(params.factors[i].axes.begin(), params.factors[i].axes.end(), 0);
  }
  return {Attention(inputs, params)};
}

// The weights are computed again, so that the forward pass need not keep them.
std::vector<Output> AttentionGradient(const Backward& op) {
  const auto& params = op.params<AttentionParams>();
  const auto is_wanted = [&](int input) { return op.wanted(input); };
  if (!params.MasksOnly() || std::ranges::any_of(std::views::iota(3, op.num_inputs()), is_wanted))
    return ThroughDecomposition(op);
  const auto has_pick = [](const AttentionParams::Factor& factor) {
    return factor.pick.has_value();
  };
  if (std::ranges::any_of(params.factors, has_pick)) return Through(op, WithoutPicks);
  std::vector<Input> inputs = {op.x(0), op.x(1), op.x(2), op.dy()};
  for (int i = 3; i < op.num_inputs(); ++i) inputs.emplace_back(op.x(i));
  return AllOutputs(AddNode(kAttentionGradOp, inputs, AttrsOf(params)), 3);
}

constexpr OpDef kAttentionOps[] = {
    {.name = "_Attention",
     .schema = {"q: T, k: T, v: T, masks: Tmasks... -> output: T", kFloats},
     .parse = ParseAttention,
     .infer = InferWithShape<AttendedShape<3>>,
     .decompose = DecomposeAttention,
     .gradient = AttentionGradient},
};

}  // namespace

std::span<const OpDef> AttentionOps() { return kAttentionOps; }

Output Attention(const std::vector<Input>& inputs, const AttentionParams& params) {
  return AddNode(kAttentionOps[0], inputs, AttrsOf(params));
}

}  // namespace weir
