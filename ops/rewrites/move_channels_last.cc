#include "weir/graph/builder.h"
#include "weir/ops/gather.h"
#include "weir/ops/rewrites/match.h"
#include "weir/ops/rewrites/rewrites.h"
#include "weir/ops/window.h"

namespace weir {

Edit MoveChannelsLast(const Node& node, const Uses& /*uses*/) {
  const bool transposed = node.Is("Conv2DBackpropInput");
  const bool pooling =
      node.Is("MaxPool") || node.Is("AvgPool") || node.Is("MaxPool3D") || node.Is("AvgPool3D");
  if (!IsConv(node) && !node.Is("Conv3D") && !transposed && !pooling && !node.Is("MaxPoolV2"))
    return {};
  Window window = node.params.as<Window>();
  if (window.format == kNHWC) return {};
  window.format = kNHWC;

  std::vector<Input> inputs = InputsOf(node);
  const int image = transposed ? 2 : 0;
  inputs[image] = ToNhwc(node.input(image), window.rank());
  if (transposed && node.inputs[0].shape() != Shape{2})
    inputs[0] = Gather(inputs[0], NchwToNhwc(4));
  if (node.Is("MaxPoolV2")) {
    for (const int i : {1, 2}) inputs[i] = Gather(inputs[i], NchwToNhwc(4));
  }
  const Attrs attrs = window.ToAttrs(pooling ? Window::kPooling : Window::kConvolution);
  return {ToNchw(AddNodeLike(node, inputs, attrs), window.rank())};
}

}  // namespace weir
