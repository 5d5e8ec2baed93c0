#include "weir/ops/fused/transformer.h"

#include <algorithm>
#include <ranges>

#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/elementwise_rows.h"
#include "weir/ops/fused/families.h"
#include "weir/ops/gather.h"
#include "weir/ops/geometry/axes.h"
#include "weir/ops/geometry/product.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/logic.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reduce.h"

namespace weir {
namespace {

constexpr DTypeSet kSingles = {kFloat32};

Params ParseLayerNorm(AttrReader& attrs) {
  return Params::Of(LayerNormParams{attrs.Get<float>("epsilon"), attrs.Get<bool>("centred")});
}

Result<Shape> NormalisedShape(const Inference& node) {
  const Shape& shape = node.shape(0);
  if (shape.rank() == 0) return InvalidArgument("the input must have at least 1 axis");
  if (node.num_inputs() > 3) return InvalidArgument("it takes x, a scale and an offset");
  const Shape row = {shape[shape.rank() - 1]};
  for (int i = 1; i < node.num_inputs(); ++i) {
    if (node.shape(i).CompatibleWith(row)) continue;
    return InvalidArgument("the scale and the offset must have the shape ", row);
  }
  return shape;
}

std::vector<Output> DecomposeLayerNorm(const Node& node) {
  const auto [epsilon, centred] = node.params.as<LayerNormParams>();
  const auto mean = [](const Output& x) { return Mean(x, -1, {.keep_dims = true}); };
  Output y = centred ? node.input(0) - mean(node.input(0)) : node.input(0);
  y = y / Sqrt(mean(Square(y)) + epsilon);
  if (node.inputs.size() > 1) y = y * node.input(1);
  return {node.inputs.size() > 2 ? y + node.input(2) : y};
}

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

Result<Shape> AttendedShape(const Inference& node) {
  const auto& params = node.params<AttentionParams>();
  if (node.num_inputs() != 3 + std::ranges::count_if(params.steps, &ScoreStep::reads_input)) {
    return InvalidArgument("the inputs must be q, k, v and those of the steps");
  }
  WEIR_ASSIGN_OR_RETURN(const Shape queries, FactorShape(node, 0));
  WEIR_ASSIGN_OR_RETURN(Shape scores, ProductWith(queries, node, 1));
  int input = 3;
  for (const ScoreStep& step : params.steps) {
    if (!step.reads_input()) continue;
    const DType dtype = step.kind == ScoreStep::kSelect ? kBool : kFloat32;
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

std::vector<Output> DecomposeAttention(const Node& node) {
  const auto& params = node.params.as<AttentionParams>();
  const auto factor = [&](int position) {
    auto [axes, pick] = params.factors[position];
    if (!pick) return Transpose(node.input(position), axes);
    for (int64_t& axis : axes) axis -= axis > pick->axis;
    return Transpose(Gather(node.input(position), pick->index, {.axis = pick->axis}), axes);
  };
  Output scores = BatchMatMul(factor(0), factor(1)) * params.scale;
  for (int input = 3; const ScoreStep& step : params.steps) {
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
  return {Transpose(BatchMatMul(scores, factor(2)), params.output_axes)};
}

constexpr OpDef kTransformerOps[] = {
    {.name = "WeirLayerNorm",
     .schema = {"inputs: T*N -> output: T; epsilon: float, centred: bool = true", kFloats},
     .parse = ParseLayerNorm,
     .infer = InferWithShape<NormalisedShape>,
     .size_of = SizeOfFirstInput,
     .decompose = RoundingOnce<DecomposeLayerNorm>,
     .gradient = ThroughDecomposition},
    {.name = "_Attention",
     .schema = {"q: T, k: T, v: T, masks: Tmasks... -> output: T", kSingles},
     .parse = ParseAttention,
     .infer = InferWithShape<AttendedShape>,
     .decompose = DecomposeAttention},
};

}  // namespace

std::span<const OpDef> TransformerOps() { return kTransformerOps; }

Output LayerNorm(const std::vector<Input>& inputs, const LayerNormParams& params) {
  return AddNode(
      OpNamed(kTransformerOps, "WeirLayerNorm"), inputs,
      {{"N", std::ssize(inputs)}, {"epsilon", params.epsilon}, {"centred", params.centred}});
}

Output Attention(const std::vector<Input>& inputs, const AttentionParams& params) {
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
  return AddNode(OpNamed(kTransformerOps, "_Attention"), inputs, std::move(attrs));
}

}  // namespace weir
