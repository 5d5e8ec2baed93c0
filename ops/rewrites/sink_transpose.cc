#include <algorithm>

#include "weir/graph/builder.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/image_format.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reduce.h"
#include "weir/ops/reshape.h"
#include "weir/ops/rewrites/match.h"
#include "weir/ops/rewrites/rewrites.h"

namespace weir {
namespace {

// Whether `value` is ToNchw of an image. Without a rank the transpose must stay, to refuse a wrong
// one.
bool IsFromNhwc(Value value) {
  if (!value.node->Is("Transpose") || !value.node->inputs[0].shape().has_rank()) return false;
  const std::optional<std::vector<int64_t>> axes = IntegersOf(value.node->inputs[1]);
  return axes && *axes == NhwcToNchw(4);
}

// `value` is from NHWC, or is a constant that broadcasts as an NCHW image.
Output InNhwc(Value value) {
  if (!value.constant()) return value.node->input(0);
  if (value.shape().rank() == 0) return value.output();
  std::vector<int64_t> sizes(4 - value.shape().rank(), 1);
  sizes.insert(sizes.end(), value.shape().begin(), value.shape().end());
  return ToNhwc(Reshape(value.output(), sizes));
}

int64_t NhwcAxis(int64_t nchw_axis) { return NhwcToNchw(4)[(nchw_axis + 4) % 4]; }

// The node's inputs, with the first `count` in NHWC. Empty if one of them is not at hand in NHWC.
std::vector<Input> InputsInNhwc(const Node& node, size_t count) {
  const auto at_hand = [](const Value& input) {
    return IsFromNhwc(input) || (input.constant() && input.shape().rank() <= 4);
  };
  const auto images = std::span(node.inputs).first(count);
  if (!std::ranges::all_of(images, at_hand) || !std::ranges::any_of(images, IsFromNhwc)) return {};
  std::vector<Input> inputs = InputsOf(node);
  std::ranges::transform(images, inputs.begin(), InNhwc);
  return inputs;
}

Edit SinkThroughElementwise(const Node& node) {
  const std::vector<Input> inputs = InputsInNhwc(node, node.inputs.size());
  if (inputs.empty()) return {};
  return {ToNchw(AddNodeLike(node, inputs, node.attrs))};
}

Edit SinkThroughConcat(const Node& node) {
  const std::optional<std::vector<int64_t>> axis = IntegersOf(node.inputs.back());
  if (!axis) return {};
  std::vector<Input> inputs = InputsInNhwc(node, node.inputs.size() - 1);
  if (inputs.empty()) return {};
  inputs.back() = NhwcAxis(axis->front());
  return {ToNchw(AddNodeLike(node, inputs, node.attrs))};
}

Edit SinkThroughPad(const Node& node, const Output& image, const std::vector<int64_t>& pads) {
  return {ToNchw(
      Pad(image, {{pads[0], pads[1]}, {pads[4], pads[5]}, {pads[6], pads[7]}, {pads[2], pads[3]}},
          node.input(2)))};
}

// Only for global pooling, which reduces the height and the width.
Edit SinkThroughReduction(const Node& node, const Output& image, std::vector<int64_t> axes) {
  std::ranges::transform(axes, axes.begin(), NhwcAxis);
  std::ranges::sort(axes);
  if (axes != std::vector<int64_t>{1, 2}) return {};
  const Output reduced = AddNodeLike(node, {image, axes}, node.attrs);
  return {node.params.as<ReduceOptions>().keep_dims ? ToNchw(reduced) : reduced};
}

}  // namespace

Edit SinkTranspose(const Node& node, const Uses& /*uses*/) {
  if (node.op->traits.elementwise) return SinkThroughElementwise(node);
  if (node.Is("ConcatV2")) return SinkThroughConcat(node);
  if (node.inputs.size() < 2 || !IsFromNhwc(node.inputs[0])) return {};

  const Output image = InNhwc(node.inputs[0]);
  if (node.Is("BiasAdd") && node.params.as<BiasAddOptions>().format == kNCHW) {
    return {ToNchw(BiasAdd(image, node.input(1)))};
  }
  const bool pad = node.Is("PadV2");
  if (!pad && !node.Is("Mean") && !node.Is("Max")) return {};
  const std::optional<std::vector<int64_t>> setting = IntegersOf(node.inputs[1]);
  if (!setting) return {};
  return pad ? SinkThroughPad(node, image, *setting) : SinkThroughReduction(node, image, *setting);
}

}  // namespace weir
