#include "weir/ops/transformer.h"

#include <algorithm>
#include <ranges>

#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/ops/elementwise_rows.h"
#include "weir/ops/families.h"
#include "weir/ops/product.h"

namespace weir {
namespace {

constexpr DTypeSet kSingles = {kFloat32};

Params ParseLayerNorm(AttrReader& attrs) {
  return Params::Of(
      LayerNormParams{attrs.Required<float>("epsilon"), attrs.Required<bool>("centred")});
}

Result<Shape> NormalisedShape(const Inference& node) {
  const Shape& shape = node.shape(0);
  if (shape.rank() == 0) return InvalidArgument("the input must have at least 1 axis");
  const Shape row = {shape[shape.rank() - 1]};
  for (int i = 1; i < node.num_inputs(); ++i) {
    if (node.shape(i).CompatibleWith(row)) continue;
    return InvalidArgument("the scale and the offset must have the shape ", row);
  }
  return shape;
}

constexpr const char* kAxesNames[] = {"q_axes", "k_axes", "v_axes"};

Params ParseAttention(AttrReader& attrs) {
  using Axes = AttentionParams::Axes;
  AttentionParams params{.scale = attrs.Required<float>("scale"),
                         .output_axes = attrs.Required<Axes>("output_axes")};
  const int64_t rank = std::ssize(params.output_axes);
  const auto check = [&](std::string_view name, const Axes& axes) {
    if (std::ranges::is_permutation(axes, std::views::iota(int64_t{0}, rank))) return;
    attrs.Fail(name, absl::StrCat("is no order of ", rank, " axes"));
  };
  check("output_axes", params.output_axes);
  if (rank < 2 || params.output_axes.back() != rank - 1) {
    attrs.Fail("output_axes", "must leave the last axis of a matrix last");
  }
  for (int i = 0; i < 3; ++i) {
    check(kAxesNames[i], params.input_axes[i] = attrs.Required<Axes>(kAxesNames[i]));
  }
  return Params::Of(std::move(params));
}

Result<Shape> AttendedShape(const Inference& node) {
  const auto& params = node.params<AttentionParams>();
  const int rank = static_cast<int>(params.output_axes.size());
  for (int i = 0; i < node.num_inputs(); ++i) {
    const int own = node.shape(i).rank();
    if (own == rank || (i == 3 && own != kAny && own < rank)) continue;
    return InvalidArgument("input ", i, " must have ", rank, " axes");
  }
  const auto factor = [&](int i) { return Permuted(node.shape(i), params.input_axes[i]); };
  WEIR_ASSIGN_OR_RETURN(Shape scores, BatchProductShape(factor(0), factor(1)));
  if (node.num_inputs() == 4) {
    WEIR_ASSIGN_OR_RETURN(scores, Broadcast(scores, node.shape(3)));
  }
  WEIR_ASSIGN_OR_RETURN(const Shape result, BatchProductShape(scores, factor(2)));
  return Permuted(result, params.output_axes);
}

constexpr OpDef kOps[] = {
    Unary("_Gelu", kSingles, nullptr),
    Unary("_GeluTanh", kSingles, nullptr),
    {.name = "_LayerNorm",
     .arity = {1, 3},
     .types = {{{"T", kSingles, {0, -1}}}},
     .parse = ParseLayerNorm,
     .infer = InferWithShape<NormalisedShape>},
    {.name = "_Attention",
     .arity = {3, 4},
     .types = {{{"T", kSingles, {0, -1}}}},
     .parse = ParseAttention,
     .infer = InferWithShape<AttendedShape>},
};

}  // namespace

std::span<const OpDef> TransformerOps() { return kOps; }

Output Gelu(const Input& x, bool approximate) {
  return AddNode(approximate ? OpNamed(kOps, "_GeluTanh") : OpNamed(kOps, "_Gelu"), {x});
}

Output LayerNorm(const std::vector<Input>& inputs, const LayerNormParams& params) {
  return AddNode(OpNamed(kOps, "_LayerNorm"), inputs,
                 {{"epsilon", params.epsilon}, {"centred", params.centred}});
}

Output Attention(const std::vector<Input>& inputs, const AttentionParams& params) {
  Attrs attrs = {{"scale", params.scale}, {"output_axes", params.output_axes}};
  for (int i = 0; i < 3; ++i) attrs[kAxesNames[i]] = params.input_axes[i];
  return AddNode(OpNamed(kOps, "_Attention"), inputs, std::move(attrs));
}

}  // namespace weir
