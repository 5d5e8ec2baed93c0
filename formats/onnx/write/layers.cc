// Convolutions, pooling, norms and recurrent layers.

#include <algorithm>

#include "weir/formats/onnx/write/writer.h"
#include "weir/graph/sizes.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/fused/recurrence.h"
#include "weir/ops/fused/recurrence_loop.h"
#include "weir/ops/gather.h"
#include "weir/ops/geometry/params.h"
#include "weir/ops/geometry/window.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/image_format.h"
#include "weir/ops/math.h"
#include "weir/ops/matmul.h"
#include "weir/ops/positional.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reduce.h"
#include "weir/ops/repeat.h"
#include "weir/ops/reshape.h"

namespace weir::onnx::write {
namespace {

Order ImageOrder(const Window& window) {
  return window.format == kNHWC ? NhwcToNchw(window.rank()) : Order();
}

// Weir's filters are [taps..., inputs, outputs], and ONNX's [outputs, inputs, taps...].
Order FilterOrder(const Window& window) {
  Order order = {window.num_axes() + 1, window.num_axes()};
  for (int axis = 0; axis < window.num_axes(); ++axis) order.push_back(axis);
  return order;
}

// The window over `image`, with the first of `taps` as its sizes. Nothing if those are unknown.
std::optional<Attributes> WindowAttributes(const Window& window, const Shape& image,
                                           const Shape& taps) {
  Ints sizes, strides, dilations, pads, after;
  bool automatic = false;
  for (int axis = 0; axis < window.num_axes(); ++axis) {
    const Sweep& given = window.axes[axis];
    const int64_t cells = image[window.image_axis(axis)];
    // With a stride of 1 the padding does not depend on the image.
    const Result<Sweep> sweep = window.Slide(
        axis, cells == kAny && window.same && given.stride == 1 ? 1 : cells, taps[axis]);
    if (taps[axis] == kAny || !sweep.ok()) return std::nullopt;
    automatic |= window.same && cells == kAny && given.stride != 1;
    sizes.push_back(sweep->size);
    strides.push_back(sweep->stride);
    dilations.push_back(sweep->dilation);
    pads.push_back(sweep->pad_before);
    after.push_back(sweep->pad_after);
  }
  pads.insert(pads.end(), after.begin(), after.end());
  Attributes attributes = {{"kernel_shape", sizes},
                           {"strides", strides},
                           automatic ? Attributes::value_type("auto_pad", "SAME_UPPER")
                                     : Attributes::value_type("pads", pads)};
  if (std::ranges::max(dilations) > 1) attributes["dilations"] = dilations;
  return attributes;
}

Written WriteConv(Writer& writer, const Node& node) {
  const auto& window = node.params.as<Window>();
  const Shape &image = node.inputs[0].shape(), &taps = node.inputs[1].shape();
  std::optional<Attributes> attributes = WindowAttributes(window, image, taps);
  const int64_t inputs = taps[window.num_axes()], channels = image[window.channel_axis()];
  if (!attributes || !taps.known() || inputs == 0) return {};
  const bool depthwise = node.Is("DepthwiseConv2dNative");
  // If an image of unknown channels has more, the file fails to run.
  (*attributes)["group"] = depthwise ? inputs : channels == kAny ? 1 : channels / inputs;
  const Output filter = depthwise
                            ? Reshape(node.input(1), Ints{taps[0], taps[1], 1, inputs * taps[3]})
                            : node.input(1);
  return {{writer.Add("Conv",
                      {writer.Of(node.input(0), ImageOrder(window)),
                       writer.Of(filter, FilterOrder(window))},
                      *attributes),
           ImageOrder(window)}};
}

// Nothing is cropped at first, so that the sizes need not be known.
Written WriteConvTranspose(Writer& writer, const Node& node) {
  const auto& window = node.params.as<Window>();
  const Shape& taps = node.inputs[1].shape();
  const auto listed = Sizes(writer.shared().cpu).Elements(node.input(0));
  const int64_t channels = listed && std::ssize(*listed) == window.rank()
                               ? (*listed)[window.channel_axis()].value.value_or(kAny)
                               : kAny;
  if (!taps.known() || taps.num_elements() == 0 || channels == kAny) return {};
  const Output sizes = Cast(node.input(0), kInt64), given = ShapeOf(node.input(2), kInt64);
  Ints strides, dilations;
  std::vector<Input> before(2, Tensor::Scalar<int64_t>(0)), after = before;
  for (int axis = 0; axis < window.num_axes(); ++axis) {
    Sweep sweep = window.axes[axis];
    sweep.size = taps[axis];
    strides.push_back(sweep.stride);
    dilations.push_back(sweep.dilation);
    const Output excess = (Gather(given, window.image_axis(axis)) - 1) * sweep.stride +
                          sweep.span() - Gather(sizes, window.image_axis(axis));
    const Output first = window.same ? FloorDiv(Maximum(excess, 0), 2)
                                     : Const(GraphOf(sizes), Tensor::Scalar(sweep.pad_before));
    before.emplace_back(-first);
    after.emplace_back(first - excess);
  }
  const Attributes attributes = {{"strides", strides},
                                 {"dilations", dilations},
                                 {"group", channels / taps[window.num_axes()]}};
  const std::string whole = writer.Add(
      "ConvTranspose",
      {writer.Of(node.input(2), ImageOrder(window)), writer.Of(node.input(1), FilterOrder(window))},
      attributes);
  return {{writer.Add("Pad", {whole, writer.Int64s(Concat({Stack(before), Stack(after)}, 0))}),
           ImageOrder(window)}};
}

Written WritePool(Writer& writer, const Node& node) {
  const auto& window = node.params.as<Window>();
  const std::optional<Attributes> attributes =
      WindowAttributes(window, node.inputs[0].shape(), window.sizes());
  if (!attributes || !kFloats.contains(node.inputs[0].dtype())) return {};
  return {{writer.Add(node.op_name.starts_with("Max") ? "MaxPool" : "AveragePool",
                      {writer.Of(node.input(0), ImageOrder(window))}, *attributes),
           ImageOrder(window)}};
}

Written WriteResize(Writer& writer, const Node& node) {
  const bool linear = node.Is("ResizeBilinear"), corners = AttrOf<bool>(node, "align_corners"),
             centres = AttrOf<bool>(node, "half_pixel_centers");
  const Output images = linear ? Cast(node.input(0), kFloat32) : node.input(0),
               sizes = ShapeOf(images);
  const Attributes attributes = {
      {"mode", linear ? "linear" : "nearest"},
      {"coordinate_transformation_mode", corners   ? "align_corners"
                                         : centres ? "half_pixel"
                                                   : "asymmetric"},
      {"nearest_mode", corners || centres ? "round_prefer_ceil" : "floor"}};
  const Order order = NhwcToNchw(4);
  return {{writer.Add(
               "Resize",
               {writer.Of(images, order), "", "",
                writer.Int64s(Concat({Gather(sizes, Ints{0, 3}), Reshape(node.input(1), {2})}, 0))},
               attributes),
           order}};
}

Written WriteLocalNorm(Writer& writer, const Node& node) {
  const int64_t size = 2 * AttrOf<int64_t>(node, "depth_radius") + 1;
  const Attributes attributes = {{"size", size},
                                 {"alpha", AttrOf<float>(node, "alpha") * static_cast<float>(size)},
                                 {"beta", AttrOf<float>(node, "beta")},
                                 {"bias", AttrOf<float>(node, "bias")}};
  return {
      {writer.Add("LRN", {writer.Of(node.input(0), NhwcToNchw(4))}, attributes), NhwcToNchw(4)}};
}

Written WriteBatchNorm(Writer& writer, const Node& node) {
  const int rank = node.inputs[0].shape().rank();
  if (AttrOf<bool>(node, "is_training") || rank == kAny ||
      node.inputs[0].dtype() != node.inputs[1].dtype())
    return {};
  const Order order =
      AttrOf<std::string>(node, "data_format").ends_with('C') ? NhwcToNchw(rank) : Order();
  Names inputs = {writer.Of(node.input(0), order)};
  for (int i = 1; i < 5; ++i) inputs.push_back(writer.Of(node.input(i)));
  Written outputs = {
      {writer.Add("BatchNormalization", inputs, {{"epsilon", AttrOf<float>(node, "epsilon")}}),
       order}};
  for (size_t i = 1; i < node.outputs.size(); ++i) outputs.emplace_back(inputs[i % 2 == 1 ? 3 : 4]);
  return outputs;
}

std::vector<Output> ComposeMoments(const Node& node) {
  const Output x = node.input(0), axes = Range(0, NumAxesOf(x) - 1), mean = Mean(x, axes);
  return {mean, Mean(Square(x - mean), axes)};
}

Written WriteLayerNorm(Writer& writer, const Node& node) {
  const auto& params = node.params.as<LayerNormParams>();
  if (!params.centred || node.inputs.size() < 2 || node.inputs[0].dtype() == kFloat64) return {};
  Names inputs;
  for (const Value& input : node.inputs) inputs.push_back(writer.Of(input.output()));
  return {writer.Add("LayerNormalization", inputs, {{"epsilon", params.epsilon}})};
}

Attributes RecurrentAttributes(const RecurrenceParams& params, int64_t hidden) {
  Attributes attributes = {{"hidden_size", hidden},
                           {"direction", params.reverse ? "reverse" : "forward"}};
  Names names;
  std::vector<float> alphas, betas;
  for (const auto& [name, alpha, beta] : params.activations) {
    const GateFunction& function = *FindGateFunction(name);
    names.emplace_back(function.name);
    if (function.alpha) alphas.push_back(alpha);
    if (function.beta) betas.push_back(beta);
  }
  attributes["activations"] = names;
  if (!alphas.empty()) attributes["activation_alpha"] = alphas;
  if (!betas.empty()) attributes["activation_beta"] = betas;
  if (params.clip > 0) attributes["clip"] = params.clip;
  if (params.input_forget) attributes["input_forget"] = 1;
  if (params.linear_before_reset) attributes["linear_before_reset"] = 1;
  return attributes;
}

// ONNX's ops take in the product before Weir's.
Written WriteRecurrence(Writer& writer, const Node& node) {
  using enum RecurrenceInputs::Position;
  const auto& params = node.params.as<RecurrenceParams>();
  const Output gates = node.input(kGates);
  const Node *last = node.inputs[kGates].node,
             *product = last->Is("AddV2") ? last->inputs[0].node : last;
  const int64_t hidden = node.outputs[1].shape[1], width = hidden * GatesOf(params.cell);
  if (!product->Is("BatchMatMulV2") || product->params.as<MatMulOptions>().transpose_a ||
      product->inputs[1].shape().rank() != 2 || hidden == kAny ||
      (product != last && last->inputs[1].shape() != Shape{width})) {
    return {};
  }
  const auto has = [&](int input) { return node.inputs[input].shape().num_elements() != 0; };
  const auto of_direction = [&](const Output& x) { return writer.Of(ExpandDims(x, 0)); };
  const bool is_gru = params.cell == Cell::kGru, is_lstm = params.cell == Cell::kLstm;
  const Output zeros = Const(GraphOf(gates), Tensor::Zeros(gates.dtype(), {width}));
  const Output biases =
      Concat({product != last ? last->input(1) : zeros,
              is_gru && has(kExtra) ? Pad(node.input(kExtra), {{2 * hidden, 0}}) : zeros},
             0);
  Names inputs = {writer.Of(product->input(0)),
                  of_direction(product->params.as<MatMulOptions>().transpose_b
                                   ? product->input(1)
                                   : Transpose(product->input(1), {1, 0})),
                  of_direction(is_gru ? Concat({node.input(kWeights), node.input(kOwn)}, 0)
                                      : node.input(kWeights)),
                  of_direction(biases),
                  has(kLengths) ? writer.Of(node.input(kLengths)) : "",
                  of_direction(node.input(kState))};
  if (is_lstm)
    inputs.insert(inputs.end(), {of_direction(node.input(kOwn)),
                                 has(kExtra) ? of_direction(node.input(kExtra)) : ""});
  Written outputs;
  for (const std::string& result :
       writer.AddMany(is_lstm  ? "LSTM"
                      : is_gru ? "GRU"
                               : "RNN",
                      inputs, RecurrentAttributes(params, hidden), node.outputs.size())) {
    outputs.emplace_back(
        writer.Add("Squeeze", {result, writer.Int64s(Ints{outputs.empty() ? 1 : 0})}));
  }
  return outputs;
}

Written WriteDynamicQuantize(Writer& writer, const Node& node) {
  const Names results = writer.AddMany("DynamicQuantizeLinear", {writer.Of(node.input(0))}, {}, 3);
  return {results.begin(), results.end()};
}

constexpr WriteRow kLayerWriteRows[] = {
    {"AvgPool", WritePool},
    {"AvgPool3D", WritePool},
    {"Conv2D", WriteConv},
    {"Conv2DBackpropInput", WriteConvTranspose},
    {"Conv3D", WriteConv},
    {"Conv3DBackpropInputV2", WriteConvTranspose},
    {"DepthwiseConv2dNative", WriteConv},
    {"FusedBatchNorm", WriteBatchNorm},
    {"FusedBatchNormV2", WriteBatchNorm},
    {"FusedBatchNormV3", WriteBatchNorm},
    {"LRN", WriteLocalNorm},
    {"MaxPool", WritePool},
    {"MaxPool3D", WritePool},
    {"ResizeBilinear", WriteResize},
    {"ResizeNearestNeighbor", WriteResize},
    {"WeirGru", WriteRecurrence, RecurrenceAsLoop},
    {"WeirLayerNorm", WriteLayerNorm},
    {"WeirLstm", WriteRecurrence, RecurrenceAsLoop},
    {"WeirRnn", WriteRecurrence, RecurrenceAsLoop},
    {"_DynamicQuantize", WriteDynamicQuantize},
    {"_Moments", nullptr, ComposeMoments},
};

}  // namespace

std::span<const WriteRow> LayerRows() { return kLayerWriteRows; }

}  // namespace weir::onnx::write
