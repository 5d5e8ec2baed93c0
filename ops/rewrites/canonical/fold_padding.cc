#include <algorithm>
#include <limits>

#include "weir/graph/builder.h"
#include "weir/ops/geometry/window.h"
#include "weir/ops/rewrites/canonical/rules.h"
#include "weir/ops/rewrites/match.h"

namespace weir {
namespace {

// Pooling leaves its own padding out, which is the same if no cell of the image is below `fill` and
// each window has one of them.
bool PaddingCannotWin(const Window& window, Value image, double fill) {
  const bool rectified = image.node->Is("Relu") || image.node->Is("Relu6");
  const auto reaches_image = [&](int i) {
    const Sweep& axis = window.axes[i];
    return image.shape()[i + 1] > 0 && std::max(axis.pad_before, axis.pad_after) < axis.size;
  };
  return fill <= (rectified ? 0 : -std::numeric_limits<double>::infinity()) && reaches_image(0) &&
         reaches_image(1);
}

}  // namespace

Edit FoldPadding(const Node& node, const Uses& /*uses*/) {
  const bool pooling = node.Is("MaxPool");
  if ((!pooling && !IsConv(node)) || !node.inputs[0].node->Is("PadV2")) return {};
  const Node& pad = *node.inputs[0].node;
  Window window = node.params.as<Window>();
  const std::optional<std::vector<int64_t>> amounts = IntegersOf(pad.inputs[1]);
  const std::optional<std::vector<double>> fill = RealsOf(pad.inputs[2]);
  if (window.same || window.format != kNHWC || !amounts || !fill) return {};

  const std::vector<int64_t>& pads = *amounts;
  if (pads[0] != 0 || pads[1] != 0 || pads[6] != 0 || pads[7] != 0) return {};
  for (size_t i = 0; i < 2; ++i) {
    Sweep& axis = window.axes[i];
    if (std::max(pads[2 * i + 2], pads[2 * i + 3]) >
        kLargestSetting - std::max(axis.pad_before, axis.pad_after)) {
      return {};
    }
    axis.pad_before += pads[2 * i + 2];
    axis.pad_after += pads[2 * i + 3];
  }
  if (pooling ? !PaddingCannotWin(window, pad.inputs[0], fill->front()) : fill->front() != 0) {
    return {};
  }
  std::vector<Input> inputs = InputsOf(node);
  inputs[0] = pad.input(0);
  return {
      AddNodeLike(node, inputs, window.ToAttrs(pooling ? Window::kPooling : Window::kConvolution))};
}

}  // namespace weir
